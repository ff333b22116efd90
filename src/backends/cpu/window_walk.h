#pragma once

#include <algorithm>

#include "graph/ops.h"

namespace percepta::backends::cpu {

/// Neighbouring cells of a kernel that lie on the map, and the input row under the first.
struct Covered {
  int64_t first_cell;
  int64_t first_row;
  int64_t count;
};

/// Goes through a window's positions, from any one on.
class WindowWalk {
 public:
  WindowWalk(const graph::ConvWindow& window, int64_t position)
      : window_(window), position_(position) {}

  /// Calls `visit(covered)` for each line of the kernel that meets the map, then moves on.
  template <class Visit>
  void step(const Visit& visit) {
    Size output = window_.output_of(window_.maps[map_]);
    while (position_ >= output.area()) {
      position_ -= output.area();
      first_row_ += window_.maps[map_].area();
      output = window_.output_of(window_.maps[++map_]);
    }
    const Size map = window_.maps[map_];
    const int64_t left = position_ % output.width * window_.stride - window_.before.x;
    const int64_t top = position_ / output.width * window_.stride - window_.before.y;
    const int64_t begin = std::max<int64_t>(left, 0);
    const int64_t end = std::min<int64_t>(left + window_.kernel.width, map.width);
    const int64_t bottom = std::min<int64_t>(top + window_.kernel.height, map.height);
    for (int64_t y = std::max<int64_t>(top, 0); y < bottom && begin < end; ++y) {
      visit(Covered{(y - top) * window_.kernel.width + begin - left,
                    first_row_ + y * map.width + begin, end - begin});
    }
    ++position_;
  }

 private:
  const graph::ConvWindow& window_;
  size_t map_ = 0;
  int64_t first_row_ = 0;  ///< Of that map.
  int64_t position_;       ///< Counted from that map's first.
};

}  // namespace percepta::backends::cpu
