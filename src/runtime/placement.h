#pragma once

#include <span>
#include <vector>

#include "backends/backend.h"
#include "runtime/plan.h"

namespace percepta::runtime {

/// The learned rows that the plan's layout may put between its pieces'.
std::vector<float> separators_of(const Plan& plan);

/// Adds the transfers that put rows in their places among an input's `rows`. `firsts` has the
/// first row of each piece. A piece that is null there is left out, and so are null `separators`.
void place_rows(const Plan& plan, std::span<const float* const> firsts, const float* separators,
                float* rows, std::vector<backends::Transfer>& transfers);

}  // namespace percepta::runtime
