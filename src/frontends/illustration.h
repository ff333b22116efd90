// Pictures of what a model saw, for people.
#pragma once

#include <span>

#include "media/image.h"
#include "runtime/plan.h"

namespace percepta::frontends {

/// The picture with its tiles outlined, beside a colour map of the rows, and another of the
/// overview's if there is one.
media::Image illustrate_picture(const runtime::Plan& plan, const media::Recipe& recipe,
                                ImageView picture, const float* rows);

/// The spectrogram above the rows' colours, with a line between windows.
media::Image illustrate_sound(const runtime::Plan& plan, const families::AudioWindows& windows,
                              std::span<const float> samples, const float* rows);

}  // namespace percepta::frontends
