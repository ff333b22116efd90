#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/cancellation.h"
#include "base/content.h"
#include "base/error.h"
#include "base/numbers.h"

namespace percepta::io {

inline constexpr std::string_view kSoundFormats =
    "WAV, FLAC, MP3, M4A, Ogg, Opus, WebM, AIFF, AMR, WMA, CAF, AU, AC-3 or WavPack";

inline void check_length(double seconds, double max_seconds) {
  if (seconds > max_seconds) {
    fail(Fault::kInput,
         "the audio is over the limit of {:g} seconds; split it or raise the limit on seconds",
         max_seconds);
  }
}

constexpr int64_t resampled_count(int64_t count, int from_rate, int to_rate) {
  return count / from_rate * to_rate + ceil_div(count % from_rate * to_rate, from_rate);
}

/// Whether it is in one of the formats, by its header.
bool is_sound(const Content& content);

/// Stricter: the header is beyond doubt, and it is no video without a sound track.
bool holds_sound(const Content& content);

/// The sound tracks that the header lists. It is 0 for other formats and for a damaged header.
int sound_track_count(const Content& content);

/// Whether the channels are in opposite phase, so that their mean would lose most of the sound. It
/// decodes the recording.
bool has_cancelling_channels(const Content& content);

struct Recording {
  std::vector<float> samples;
  std::vector<std::string> warnings;  ///< What was skipped or lost.
};

/// The mean of the default track's channels at `rate`, or the loudest one if they cancel. A
/// recording over `max_seconds` is refused, and before it is decoded unless its container lies.
Recording decode_sound(const Content& content, int rate, double max_seconds,
                       const CancelFlag& is_cancelled);

struct SoundLength {
  int64_t samples = 0;         ///< How many decode_sound() gives.
  int64_t stored_samples = 0;  ///< How many the decoder gives, in all channels together.
  /// The recording itself, if measuring happened to decode all of it.
  std::optional<Recording> recording;
};

/// Decodes only the start and the end of a long recording, and counts the packets between.
SoundLength measure_sound(const Content& content, int rate, double max_seconds,
                          const CancelFlag& is_cancelled);

/// Resamples mono samples.
std::vector<float> resample(std::span<const float> samples, int from_rate, int to_rate);

}  // namespace percepta::io
