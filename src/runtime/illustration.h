// Pictures of what a model saw, for people.
#pragma once

#include <span>

#include "media/image.h"
#include "runtime/plan.h"

namespace percepta::runtime {

/// The picture with its tiles outlined, beside a colour map of the rows, and another of the
/// overview's if there is one.
media::Image illustrate(const Plan& plan, ImageView picture, const float* rows, int64_t width,
                        int threads);

/// The spectrogram above the rows' colours, with a line between windows.
media::Image illustrate(const Plan& plan, std::span<const float> samples, const float* rows,
                        int64_t width, int threads);

}  // namespace percepta::runtime
