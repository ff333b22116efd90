#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "media/spectrogram.h"

namespace percepta::io {

inline constexpr std::string_view kSoundFormats = "WAV, FLAC, MP3, M4A, Ogg, Opus, WebM or AIFF";

inline void check_length(double seconds, double max_seconds) {
  if (seconds > max_seconds) {
    fail(Fault::kInput,
         "the recording is over the limit of {:g} seconds; split it or raise the limit on seconds",
         max_seconds);
  }
}

constexpr int64_t resampled_count(int64_t count, int rate) {
  return count / rate * media::kSampleRate + ceil_div(count % rate * media::kSampleRate, rate);
}

/// Whether the bytes are in one of the formats, by their header.
bool is_sound(std::string_view bytes);

/// Of bytes that are in one of the formats. Cover art does not count.
bool has_video(std::string_view bytes);

/// The mean of the channels, at media::kSampleRate. Fails as soon as it passes `max_seconds`.
std::vector<float> decode_sound(std::string_view bytes, double max_seconds);

/// Mono samples, from `rate` to media::kSampleRate.
std::vector<float> resample(std::span<const float> samples, int rate);

}  // namespace percepta::io
