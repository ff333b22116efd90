// Sound that a caller has already decoded.
#pragma once

#include "frontends/front_end.h"

namespace percepta::frontends {

/// Mono, at any rate. They are copied. Null samples are only a length.
std::unique_ptr<Input> plan_samples(const PlanContext& context, const float* samples, int64_t count,
                                    int rate);

}  // namespace percepta::frontends
