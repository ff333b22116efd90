// Pictures that a caller has already decoded.
#pragma once

#include "frontends/front_end.h"

namespace percepta::frontends {

/// They are borrowed. Without data they are only a size.
std::unique_ptr<Input> plan_pixels(const PlanContext& context, ImageView pixels);

/// The pieces of a picture of that size, normalised, each as [3, height, width]. They are borrowed.
std::unique_ptr<Input> plan_floats(const PlanContext& context, Size size, const float* floats,
                                   int64_t count);

}  // namespace percepta::frontends
