#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/pixels.h"

namespace percepta::media {

/// These spectrograms are of mono at this rate, in frames this many samples apart.
inline constexpr int kMelSampleRate = 16000;
inline constexpr int kHop = 160;

constexpr double seconds_of(int64_t samples, int rate) {
  return static_cast<double>(samples) / rate;
}

/// About what the spectrogram of a recording takes.
constexpr int64_t spectrogram_bytes(int64_t samples) {
  constexpr int64_t kUsualBins = 128;
  return (samples + int64_t{30} * kMelSampleRate) / kHop * kUsualBins * int64_t{sizeof(float)};
}

/// One frame after another.
struct Spectrogram {
  int bins = 0;
  std::vector<float> values;

  int64_t frames() const { return std::ssize(values) / bins; }
  /// As a picture of one line, with a channel for each bin.
  FloatView view(int64_t first_frame, int count) const {
    return {values.data() + first_frame * bins, {count, 1}, 0, bins, 1};
  }
};

/// Whisper's, of `samples` filled up with silence to `length`.
Spectrogram whisper_log_mel(std::span<const float> samples, int64_t length, int bins, int threads);

/// Gemma 4's: the logarithm of magnitudes on HTK's scale, in windows of 20 ms.
Spectrogram gemma4_log_mel(std::span<const float> samples, int bins, int threads);
/// It keeps a frame only if a further sample follows its window.
constexpr int64_t gemma4_frames(int64_t samples) { return (samples - 1) / kHop; }

/// NeMo's: pre-emphasised, and each bin standardised. It takes at least two hops of samples.
Spectrogram nemo_log_mel(std::span<const float> samples, int bins, int threads);

}  // namespace percepta::media
