#pragma once

#include <cstdint>
#include <span>

namespace percepta::store {

/// Writes the cosine of each of `count` rows to a query of unit length. It is 0 for a row that has
/// no direction, as one of zeros or NaN.
void cosines(std::span<const float> query, const float* rows, int64_t count, float* out);

/// Scales the vector to unit length. Returns false, and leaves it, if it has no direction.
bool normalize(std::span<float> vector);

}  // namespace percepta::store
