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
    return {values.data() + first_frame * bins, bins, {count, 1}, 0, bins, 1};
  }
};

/// Whisper's, of `samples` filled up with silence to `length`.
Spectrogram whisper_log_mel(std::span<const float> samples, int64_t length, int bins, int threads);

/// Voxtral Realtime's: the same, of `samples` after `lead` of silence, with `highest` in place of
/// the recording's own highest level.
Spectrogram streaming_log_mel(std::span<const float> samples, int64_t lead, int64_t length,
                              int bins, float highest, int threads);

/// Granite Speech's: Whisper's levels on HTK's scale, of more than 256 samples, with a last frame.
Spectrogram granite_log_mel(std::span<const float> samples, int bins, int threads);

/// Gemma 3n's: magnitudes in windows of 32 ms, each pre-emphasised by itself.
Spectrogram gemma3n_log_mel(std::span<const float> samples, int bins, int threads);
/// It fills the samples up to a multiple of 128, and keeps a frame if a sample follows its window.
constexpr int64_t gemma3n_frames(int64_t samples) {
  const int64_t padded = (samples + 127) / 128 * 128;
  return padded > 512 ? (padded - 513) / kHop + 1 : 0;
}

/// Gemma 4's: the logarithm of magnitudes on HTK's scale, in windows of 20 ms.
Spectrogram gemma4_log_mel(std::span<const float> samples, int bins, int threads);
/// It keeps a frame only if a further sample follows its window.
constexpr int64_t gemma4_frames(int64_t samples) { return (samples - 1) / kHop; }

/// NeMo's: pre-emphasised, and each bin standardised. It takes at least two hops of samples.
Spectrogram nemo_log_mel(std::span<const float> samples, int bins, int threads);
/// Its first step, with the given filters and window.
Spectrogram nemo_levels(std::span<const float> samples, std::span<const float> filters,
                        std::span<const float> window, int threads);
/// Its second.
Spectrogram standardised(Spectrogram levels);
/// Its filters, a row for each bin, and its window of 400.
inline constexpr int64_t kNemoFrequencies = 257;
std::vector<float> nemo_filters(int bins);
std::vector<float> nemo_window();

}  // namespace percepta::media
