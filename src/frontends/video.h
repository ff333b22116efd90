// Frames that a caller has already decoded.
#pragma once

#include "frontends/front_end.h"

namespace percepta::frontends {

/// They are borrowed, and all of one size. Without data they only describe a clip. `end` is when
/// the last one ends, or 0. All are taken, unless the options ask for fewer.
std::unique_ptr<Input> plan_frames(const PlanContext& context, std::vector<ImageView> frames,
                                   std::span<const double> times, double end);

}  // namespace percepta::frontends
