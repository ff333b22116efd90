// Labelled figures of an input and its rows. Rows that lie on no grid get no panel.
#pragma once

#include <span>

#include "media/frame_stream.h"
#include "runtime/plan.h"

namespace percepta::frontends {

/// Draws the image with its tiles outlined, beside colour maps of the tiles' rows and the
/// overview's.
media::Image illustrate_picture(const runtime::Plan& plan, const media::Recipe& recipe,
                                ImageView picture, const float* rows);

/// Draws the spectrogram above the rows' colours, with a line between windows.
media::Image illustrate_sound(const runtime::Plan& plan, const families::AudioWindows& windows,
                              std::span<const float> samples, const float* rows);

/// Draws up to twelve frames from all along the video, above colour maps of their rows.
media::Image illustrate_video(const runtime::Plan& plan, const media::FramePlan& frames,
                              const float* rows);

}  // namespace percepta::frontends
