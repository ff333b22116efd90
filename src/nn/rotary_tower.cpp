#include "nn/rotary_tower.h"

#include <algorithm>

namespace percepta::nn {

Value RotaryTower::operator()(Value x, const Grids& grids, const Tap& tap) const {
  // Windows of one patch leave the order as it is.
  const AttentionWindows windows(grids, std::max(window, 1));
  const int64_t head_width = x.columns() / blocks.front().attention.heads;
  const Sequence full{each_alone(grids), rotations_of(grids, windows.rows, head_width, rotary)};
  const Sequence windowed{windows.segments, full.rotations};
  x = gather(x, windows.rows);
  for (int index = 0; index < std::ssize(blocks); ++index) {
    const bool is_full = window == 0 || std::ranges::count(full_attention, index) > 0;
    x = blocks[index](x, is_full ? full : windowed);
    if (tap) tap(index, gather(x, windows.places));
  }
  return gather(x, windows.places);
}

std::vector<int> every_nth_block(int depth, int period) {
  std::vector<int> blocks;
  for (int index = period - 1; index < depth; index += period) blocks.push_back(index);
  return blocks;
}

}  // namespace percepta::nn
