#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>

#include "families/registry.h"
#include "runtime/batch.h"
#include "runtime/device.h"

namespace percepta::runtime {

struct Options {
  std::optional<backends::Precision> precision;
  std::string device = "auto";
  int threads = 1;
  families::Choices choices;
  std::optional<int64_t> memory_budget;
  int64_t max_rows = int64_t{1} << 20;
  Log log = [](LogLevel, const std::string&) {};
};

/// One model on one device. Safe from several threads.
class Encoder {
 public:
  Encoder(const formats::Model& model, Options options);

  const Options& options() const { return options_; }
  const Device& device() const { return device_; }
  const families::Tower& tower(Modality modality) const {
    return modality == Modality::kPicture ? towers_.picture : towers_.sound;
  }
  /// Fails, saying what the model does take, if there is no such tower.
  void require(Modality modality) const;

  Plan plan_picture(Size size) const;
  /// Of samples at media::kSampleRate.
  Plan plan_sound(int64_t samples) const;
  Cost cost_of(const Plan& plan) const;

  /// Sums up the settings and the towers' stored weights. Jobs record it, so it must never change.
  uint64_t fingerprint() const;

  void load(Modality modality) const;
  media::Prepared listen(const Plan& plan, std::span<const float> samples, int threads) const;
  void encode(std::span<const Job> jobs, const Observer& observer) const;

 private:
  const BatchRunner& runner(Modality modality) const;
  const families::SoundFamily& sound() const;
  families::Layout empty_layout(const Plan& plan) const;

  std::string name_;
  Options options_;
  Device device_;
  families::Towers towers_;
  std::array<formats::Settings, 2> settings_;  ///< The model's and its processor's.
  std::array<std::unique_ptr<BatchRunner>, 2> runners_;
};

}  // namespace percepta::runtime
