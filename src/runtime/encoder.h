#pragma once

#include <optional>
#include <string>

#include "families/towers.h"
#include "runtime/device.h"
#include "runtime/input_options.h"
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
  bool logs_input_warnings = true;
  bool allows_unused = false;
  families::Registry families = families::registry();
  // A job records how the model was named, and its absolute path unless it is on the hub.
  std::string given_name;
  std::string path;

  families::BindOptions binding() const { return {log, allows_unused, families}; }
};

inline const families::Output& output_of(const families::Tower& tower,
                                         const InputOptions& options) {
  return tower.output(options.pool, options.normalize, options.dimensions);
}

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

  /// Fails unless some tower can honour each option.
  void check(const InputOptions& options) const;
  /// `lay_out` is called unless the rows are pooled.
  Plan plan(const families::Tower& tower, const InputOptions& options,
            std::vector<nn::Piece> pieces,
            const std::function<void(families::PromptLayout&)>& lay_out) const;

  void load(const families::Tower& tower, const InputOptions& options) const;
  double measure_peak() const;
  /// All of the model's settings, and then all of its processor's.
  std::span<const formats::Settings> settings() const { return settings_; }

 private:
  void add_costs(Plan& plan) const;

  std::string name_;
  Options options_;
  Device device_;
  families::Towers towers_;
  std::array<formats::Settings, 2> settings_;
  Compiler compiler_;
  mutable Scheduler scheduler_;
};

}  // namespace percepta::runtime
