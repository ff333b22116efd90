// Pictures of what a model saw, for people.
#pragma once

#include <span>

#include "media/frame_stream.h"
#include "runtime/plan.h"

namespace percepta::frontends {

/// The picture with its tiles outlined, beside a colour map of the rows, and another of the
/// overview's if there is one.
media::Image illustrate_picture(const runtime::Plan& plan, const media::Recipe& recipe,
                                ImageView picture, const float* rows);

/// The spectrogram above the rows' colours, with a line between windows.
media::Image illustrate_sound(const runtime::Plan& plan, const families::AudioWindows& windows,
                              std::span<const float> samples, const float* rows);

/// A strip of up to twelve frames from all along the clip, above colour maps of their rows.
media::Image illustrate_video(const runtime::Plan& plan, const media::FramePlan& frames,
                              const float* rows);

}  // namespace percepta::frontends
