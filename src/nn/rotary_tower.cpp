#include "nn/rotary_tower.h"

#include <algorithm>

#include "nn/weights.h"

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

PatchEmbedding bind_two_frame_patches(const Binder& layer, const VitSettings& settings) {
  const Size patch = Size::square(settings.patch);
  const int64_t cells = patch.area();
  const Binder weight = layer / "weight";
  std::array<Weight, 2> frames;
  if (layer.is_gguf()) {
    frames = {weight.kernel(settings.width, kRgb, patch),
              (weight / 1).kernel(settings.width, kRgb, patch)};
  } else {
    const Weight both =
        weight.tensor({settings.width, kRgb, 2, patch.height, patch.width}, 2 * cells * kRgb);
    for (const int frame : {0, 1}) {
      frames[frame] = with_columns(
          both, cells * kRgb, [=](int64_t c) { return (c % kRgb * 2 + frame) * cells + c / kRgb; });
    }
  }
  const Binder bias = layer / "bias";
  const bool has_bias = settings.patch_bias == Bias::kRequired || bias.exists();
  return {Linear(combined(frames[0], frames[1], std::plus()),
                 has_bias ? bias.vector(settings.width) : nullptr),
          settings.patch, settings.normalization};
}

std::vector<int> every_nth_block(int depth, int period) {
  std::vector<int> blocks;
  for (int index = period - 1; index < depth; index += period) blocks.push_back(index);
  return blocks;
}

}  // namespace percepta::nn
