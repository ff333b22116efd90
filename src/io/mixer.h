#pragma once

extern "C" {
#include <libswresample/swresample.h>
}

#include <array>
#include <optional>
#include <vector>

#include "io/ffmpeg.h"

namespace percepta::io {

/// Collects the mean of a recording's channels at a model's rate. Its form may change midway.
class Mixer {
 public:
  struct Form {
    int channels = 0;
    AVSampleFormat format = AV_SAMPLE_FMT_NONE;
    int rate = 0;
    bool operator==(const Form&) const = default;
  };

  /// With `only_channel`, that one is taken wherever the recording has it.
  explicit Mixer(int rate, std::optional<int> only_channel = {})
      : rate_(rate), only_channel_(only_channel) {}

  void expect(double seconds);
  void add(const Form& form, const uint8_t** planes, int count);
  /// Counts samples of the latest form as if they had been added, at next to no cost.
  void skip(int64_t count);

  const Form& form() const { return form_; }
  /// How many samples the result lacks because of `skip`.
  int64_t skipped() const { return skipped_; }
  double seconds() const { return static_cast<double>(std::ssize(samples_) + skipped_) / rate_; }
  /// Whether the mean is far quieter than that of unrelated channels would be.
  bool channels_cancel() const;
  int loudest_channel() const;
  /// Gives up the samples. Nothing may be added afterwards.
  std::vector<float> finish();

 private:
  static constexpr int kMostChannels = 64;

  void start(const Form& form);
  void flush();
  void convert(const uint8_t** planes, int count);
  void measure_energy(const uint8_t** planes, int count);

  int rate_;
  std::optional<int> only_channel_;
  Form form_;
  ffmpeg::Owned<SwrContext, swr_free> resampler_;
  ffmpeg::Owned<SwrContext, swr_free> to_floats_;
  std::vector<float> samples_;
  std::vector<float> interleaved_;
  int64_t skipped_ = 0;
  double energy_of_sum_ = 0;
  std::array<double, kMostChannels> energies_{};
};

}  // namespace percepta::io
