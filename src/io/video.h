#pragma once

#include <string_view>

#include "base/content.h"
#include "media/clip.h"

namespace percepta::io {

inline constexpr std::string_view kVideoFormats =
    "MP4, MOV, MKV, WebM, AVI, MTS, TS, MPG, FLV, WMV, DV, OGV or MXF";

/// Whether it is in one of the formats and has frames, by its header. Cover art does not count.
/// Fails if the header is damaged.
bool has_video(const Content& content);

/// The same, but true of a damaged one, which planning will then report.
bool holds_video(const Content& content);

/// Whether it is an MP4 or of that family, as MOV and M4A are, by its first bytes.
bool is_mp4(const Content& content);

/// Reads the header of a clip or a recording, and fails if that is damaged.
void open_container(const Content& content);

/// Reads the time of each frame, and decodes the first. `background` shows through transparency.
std::unique_ptr<media::Clip> open_video(const Content& content, const media::ClipLimits& limits,
                                        const media::Background& background,
                                        const CancelFlag& is_cancelled);

/// Whether showing the video takes more than decoding its frames by the container's times and
/// applying the matrix that they state. It decodes a sample of the keyframes.
bool needs_more_than_decoding(const Content& content);

/// The day on which a clip or a recording was made, or empty if its container does not say.
std::string date_of_recording(const Content& content);

/// Whether it is a GIF or WebP of several frames.
bool is_animation(const Content& content);
std::unique_ptr<media::Clip> open_animation(const Content& content, const media::ClipLimits& limits,
                                            const media::Rendering& rendering);

}  // namespace percepta::io
