#pragma once

#include "nn/convolution.h"
#include "nn/vit.h"

namespace percepta::nn {

struct SamSettings : TransformerSettings {
  Normalization normalization;
  int window = 14;
  std::vector<int> global_blocks;
};

/// Segment Anything's image encoder (Kirillov et al., 2023), for square pieces: a ViT with relative
/// positions and mostly windowed attention, then a convolutional neck.
class Sam {
 public:
  static constexpr int kPatch = 16;

  Sam(const Binder& tower, const SamSettings& settings);

  int64_t outputs() const { return second_neck_.outputs(); }
  Maps operator()(Graph& graph, Pieces pieces) const;

 private:
  struct Layer {
    Block block;
    bool is_global;
    Weight by_column;
    Weight by_line;
  };

  static Value attend(const Layer& layer, Value qkv, int side, const graph::Segments& segments);
  static Value attend_globally(const Layer& layer, Value qkv, const Grids& grids);

  int window_;
  PatchEmbedding patches_;
  PositionTable positions_;
  std::vector<Layer> layers_;
  Convolution first_neck_;
  Norm first_norm_;
  Convolution second_neck_;
  Norm second_norm_;
};

}  // namespace percepta::nn
