#pragma once

#include "nn/positions.h"
#include "nn/transformer.h"

namespace percepta::nn {

/// What a graph knows of one piece of an input: a picture, a tile or a window of sound.
struct Piece {
  Size size;  ///< In pixels; for sound, frames by 1.
  /// For sound: the positions that hold the recording rather than padding.
  int64_t valid = 0;
  /// Of a clip, for a tower that takes several at a time. Each has its own data.
  int frames = 1;

  auto operator<=>(const Piece&) const = default;
};
using Pieces = std::span<const Piece>;

Grids sizes_of(Pieces pieces);
Grids valid_lengths(Pieces pieces);

/// A convolution whose stride is its size, which is a linear on patches.
struct PatchEmbedding {
  Linear projection;
  int side = 1;
  Normalization normalization;

  /// Fails if a piece has too many patches, before any table is made for them.
  Grids grids(Pieces pieces) const;
  Value project(Value patches) const;
  Value operator()(Graph& graph, Pieces pieces) const {
    return project(graph.patches({sizes_of(pieces), side, normalization}));
  }
};

struct VitSettings : TransformerSettings {
  int image_size = 0;
  int patch = 0;
  Normalization normalization;
  Bias patch_bias = Bias::kRequired;
  /// The patch weight is stored as a matrix over y, x and channel, not as a convolution's.
  bool patch_is_linear = false;
  int class_tokens = 0;
  bool class_has_position = true;
  /// Without it, the table must be for `image_size`, and so must every piece.
  std::optional<Resampling> resampling;
  bool pre_norm = false;
  bool post_norm = true;
  /// Beside the learned positions. Class tokens do not turn.
  std::optional<RotarySettings> rotary;

  Size grid() const { return Size::square(image_size / patch); }
  /// Each grid, after its class tokens, attends to itself.
  Sequence sequence(const Grids& grids) const;
};

/// What a tower's parts are called in a checkpoint. The defaults are CLIP's and SigLIP's.
struct VitNames {
  std::string patches = "embeddings.patch_embedding";
  std::string class_tokens = "embeddings.class_embedding";
  std::string positions = "embeddings.position_embedding.weight";
  std::string pre_norm = "pre_layrnorm";  // So spelt.
  std::string layers = "encoder.layers";
  std::string post_norm = "post_layernorm";
  BlockNames block = clip_block_names();
  BlockNames block_in_gguf;
};

PatchEmbedding bind_patches(const Binder& layer, const VitSettings& settings);

/// A vision transformer with learned positions.
struct Vit {
  VitSettings settings;
  PatchEmbedding patches;
  Weight class_tokens;
  PositionTable positions;
  Norm pre_norm;
  Blocks blocks;
  Norm post_norm;

  Vit(const Binder& tower, const VitSettings& of_tower, const VitNames& names = {});

  /// The input of the first block, from embedded patches: class tokens first, positions added.
  Value place(Value embedded, const Grids& grids) const;
  Value embed(Graph& graph, Pieces pieces) const {
    return place(patches(graph, pieces), patches.grids(pieces));
  }
  Sequence sequence(const Grids& grids) const { return settings.sequence(grids); }
  /// Every token's output.
  Value operator()(Graph& graph, Pieces pieces) const;
  /// Only the patches' outputs.
  Value features(Graph& graph, Pieces pieces) const;
  /// The first token of each piece in `x`.
  Value class_rows(Value x, Pieces pieces) const {
    return first_rows(x, patches.grids(pieces), settings.class_tokens);
  }
};

}  // namespace percepta::nn
