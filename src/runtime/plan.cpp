#include "runtime/plan.h"

#include <algorithm>

namespace percepta::runtime {

RowPositions positions_of(const families::Layout& layout, families::Positions scheme) {
  using enum families::Positions;
  RowPositions positions;
  int32_t& next = positions.next;
  for (const families::Layout::Run& run : layout.runs()) {
    if (scheme == kConsecutive || !run.cell) {
      for (int64_t row = 0; row < run.count; ++row, ++next)
        positions.of_rows.push_back({next, next, next});
      continue;
    }
    const Size grid = layout.pieces()[run.piece].grid;
    const int32_t step = scheme == kMultimodal ? 1 : 0;
    for (int32_t row = 0; row < run.count; ++row) {
      positions.of_rows.push_back(
          {next, next + step * (row / grid.width), next + step * (row % grid.width)});
    }
    next += scheme == kMultimodal ? std::max(grid.width, grid.height) : 1;
  }
  return positions;
}

}  // namespace percepta::runtime
