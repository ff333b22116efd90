#pragma once

#include <optional>
#include <string>

#include "families/towers.h"
#include "runtime/device.h"
#include "runtime/scheduler.h"

namespace percepta::runtime {

using families::TowerKind;

struct Options {
  std::optional<backends::Precision> precision;
  std::string device = "auto";
  int threads = 1;
  std::optional<int64_t> memory_budget;
  int64_t cache_bytes = 0;
  int64_t max_rows = int64_t{1} << 20;
  Log log = [](LogLevel, const std::string&) {};
  families::Registry families = families::registry();
};

/// What is encoded of a file that has frames. The numbers are those of the C interface.
enum class Track { kAuto, kVideo, kSound };

/// What may differ from one input to the next.
struct Choices {
  families::TokenLimits tokens;
  bool pools = false;
  families::Sampling sampling;
  Track track = Track::kAuto;
  bool normalizes = false;  ///< Pooled vectors get unit length.
};

inline const families::Output& output_of(const families::Tower& tower, const Choices& choices) {
  return tower.output(choices.pools, choices.normalizes);
}

/// Jobs record them, so they must never change.
struct Fingerprints {
  /// Sums up the settings, and the weights of the towers that were supported first. So it stays
  /// the same when a later release can run another of the model's towers. That for text is left
  /// out of all these, so that a job on pictures never reads it.
  uint64_t model = 0;
  std::map<TowerKind, uint64_t> towers;  ///< Of each one's weights.
  uint64_t video = 0;  ///< Of the weights that take clips, and their settings for video.
};

/// One model on one device. Safe from several threads.
class Encoder {
 public:
  Encoder(const formats::Model& model, Options options);

  const std::string& name() const { return name_; }
  const Options& options() const { return options_; }
  const Device& device() const { return device_; }
  Scheduler& scheduler() const { return scheduler_; }
  const families::Towers& towers() const { return towers_; }
  /// Null if the model has none of that kind. Its family is null if it cannot be run.
  const families::Tower* tower(TowerKind kind) const;

  /// Fails unless some tower can honour each choice.
  void check(const Choices& choices) const;
  /// `lay_out` is called unless the rows are pooled.
  Plan plan(const families::Tower& tower, const Choices& choices, std::vector<nn::Piece> pieces,
            const std::function<void(families::PromptLayout&)>& lay_out) const;

  void load(const families::Tower& tower, const Choices& choices) const;
  double measure_peak() const;
  Fingerprints fingerprints(const Choices& choices) const;
  /// Of one tower's weights.
  static uint64_t fingerprint(const families::Tower& tower, const Choices& choices);

 private:
  void add_costs(Plan& plan) const;

  std::string name_;
  Options options_;
  Device device_;
  families::Towers towers_;
  std::array<formats::Settings, 2> settings_;  ///< The model's and its processor's.
  Compiler compiler_;
  mutable Scheduler scheduler_;
};

}  // namespace percepta::runtime
