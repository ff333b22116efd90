#include "store/cosine.h"

#include <array>
#include <cmath>
#include <numeric>

namespace percepta::store {

void cosines(std::span<const float> query, const float* rows, int64_t count, float* out) {
  constexpr size_t kLanes = 16;  // The lanes are independent sums, which the compiler vectorises.
  const size_t width = query.size();
  for (int64_t row = 0; row < count; ++row, rows += width) {
    std::array<float, kLanes> products{};
    std::array<float, kLanes> squares{};
    const auto add = [&](size_t first, size_t lanes) {
#pragma GCC unroll 4
      for (size_t lane = 0; lane < lanes; ++lane) {
        products[lane] += rows[first + lane] * query[first + lane];
        squares[lane] += rows[first + lane] * rows[first + lane];
      }
    };
    const size_t whole = width - width % kLanes;
    for (size_t first = 0; first < whole; first += kLanes) add(first, kLanes);
    add(whole, width - whole);
    const float cosine = std::reduce(products.begin(), products.end()) /
                         std::sqrt(std::reduce(squares.begin(), squares.end()));
    out[row] = std::isfinite(cosine) ? cosine : 0;
  }
}

bool normalize(std::span<float> vector) {
  double squares = 0;
  for (const float value : vector) squares += double{value} * value;
  const double length = std::sqrt(squares);
  if (!(length > 0 && std::isfinite(length))) return false;
  for (float& value : vector) value = static_cast<float>(value / length);
  return true;
}

}  // namespace percepta::store
