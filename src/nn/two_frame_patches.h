#pragma once

#include "nn/vit.h"

namespace percepta::nn {

/// The patch embedding of a tower that takes two frames at a time.
struct TwoFramePatches {
  /// A still picture is both frames, so for it their kernels are added.
  PatchEmbedding still;
  /// The kernels side by side. A back end loads them only once a piece has two frames.
  graph::Affine moving;

  TwoFramePatches() = default;
  TwoFramePatches(const Binder& layer, const VitSettings& settings);

  Grids grids(Pieces pieces) const { return still.grids(pieces); }
  /// A row for each cell of each piece's grid, whether it has one frame or two.
  Value operator()(Graph& graph, Pieces pieces) const;
};

}  // namespace percepta::nn
