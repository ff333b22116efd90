#include "nn/two_frame_patches.h"

#include <algorithm>

#include "nn/weights.h"

namespace percepta::nn {

TwoFramePatches::TwoFramePatches(const Binder& layer, const VitSettings& settings) {
  const Size patch = Size::square(settings.patch);
  const int64_t cells = patch.area();
  const Binder weight = layer / "weight";
  std::array<Weight, 2> frames;
  if (layer.is_gguf() || (weight / 1).exists()) {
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
  moving = {side_by_side({frames[0], frames[1]}), has_bias ? bias.vector(settings.width) : nullptr,
            true};
  still = {Linear(combined(frames[0], frames[1], std::plus()), moving.bias), settings.patch,
           settings.normalization};
}

Value TwoFramePatches::operator()(Graph& graph, Pieces pieces) const {
  if (std::ranges::all_of(pieces, [](const Piece& piece) { return piece.frames == 1; }))
    return still(graph, pieces);
  const Grids cells = grids(pieces);
  Grids frames;
  std::vector<int32_t> singles;  // Rows of the frames' patches.
  std::vector<int32_t> pairs;
  int32_t first = 0;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const auto area = static_cast<int32_t>(cells[i].area());
    for (int32_t cell = first; cell < first + area; ++cell) {
      if (pieces[i].frames == 1) {
        singles.push_back(cell);
      } else {
        pairs.insert(pairs.end(), {cell, cell + area});
      }
    }
    frames.insert(frames.end(), pieces[i].frames, pieces[i].size);
    first += pieces[i].frames * area;
  }
  const Value patches = graph.patches({frames, still.side, still.normalization});
  const Value of_pairs = linear(reshape(gather(patches, pairs), 2 * patches.columns()), moving);
  if (singles.empty()) return of_pairs;

  // Stills keep their own kernel, so that their rows do not depend on a clip in the same pass.
  const Value of_singles = still.project(gather(patches, singles));
  std::vector<int32_t> order;
  std::array<int32_t, 2> next{0, static_cast<int32_t>(singles.size())};
  for (size_t i = 0; i < pieces.size(); ++i) {
    for (int64_t cell = 0; cell < cells[i].area(); ++cell)
      order.push_back(next.at(pieces[i].frames - 1)++);
  }
  return gather(std::array{of_singles, of_pairs}, std::move(order));
}

}  // namespace percepta::nn
