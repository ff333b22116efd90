#pragma once

#include "nn/vit.h"

namespace percepta::nn {

/// Blocks over whole pictures of any size, with two-dimensional rotary positions. Where there are
/// windows the patches are sorted by window once, which makes each a segment.
struct RotaryTower {
  /// Is given a block's index and its output.
  using Tap = std::function<void(int, Value)>;

  Blocks blocks;
  RotarySettings rotary;
  int window = 0;                   ///< In patches; 0 for none.
  std::vector<int> full_attention;  ///< The blocks that ignore the windows.

  /// Takes and gives the patches in reading order.
  Value operator()(Value x, const Grids& grids, const Tap& tap = {}) const;
};

/// Every `period`-th block, counting from 1.
std::vector<int> every_nth_block(int depth, int period);

}  // namespace percepta::nn
