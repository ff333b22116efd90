// What Pixtral and the models built on it have in common.
#pragma once

#include "families/parts/tower_settings.h"
#include "nn/rotary_tower.h"

namespace percepta::families {

/// Whether the model is Pixtral, with patches merged or not.
bool has_pixtral_tower(const Source& source, bool merged);
/// LightOnOCR may call itself Mistral, but has other names for its parts.
bool is_lighton_ocr(const Source& source);

struct PixtralTower {
  nn::VitSettings settings;
  nn::PatchEmbedding patches;
  nn::Norm pre_norm;
  nn::RotaryTower blocks;

  explicit PixtralTower(const Source& source, const char* checkpoint_prefix = "vision_tower");

  Value operator()(Graph& graph, Pieces pieces) const {
    return blocks(pre_norm(patches(graph, pieces)), patches.grids(pieces));
  }
};

/// The whole picture in whole cells, shrunk if its longer side is over a limit.
struct LongestSide {
  int cell;
  int longest;
  Filter filter;

  LongestSide(const Source& source, const nn::VitSettings& tower, int merge);

  /// In cells. `rows_of` counts the rows that a grid of them gives.
  Size grid_of(Size picture, const TokenLimits& limits,
               const std::function<int64_t(Size)>& rows_of) const;
  /// With a row between the lines.
  void operator()(Recipe& recipe, const TokenLimits& limits) const;
};

/// Mistral's: a norm, and one layer over each square of patches.
struct PatchMerger {
  int side;
  nn::Norm norm;
  nn::Linear linear;

  /// A GGUF does not record the norm's `epsilon`, which is the language model's.
  PatchMerger(const Source& source, const nn::Binder& projector, int64_t width, float epsilon);

  Value operator()(Value x, const Grids& grids) const {
    return linear(nn::merge(norm(x), grids, side));
  }
};

nn::Mlp bind_pixtral_mlp(const Source& source, const nn::Binder& projector, int64_t inputs);

/// Two layers, and the language model's [IMG_BREAK] to go between the lines of rows.
struct PixtralProjector {
  nn::Mlp mlp;
  Weight line_break;  ///< Null if a GGUF lacks it. The prompt then has the token as text.

  PixtralProjector(const Source& source, int64_t inputs);

  Traits traits() const {
    return {.width = mlp.outputs(), .placeholder = "[IMG]", .limits = {.most = true}};
  }
  void lay_out(PromptLayout& layout) const;
};

void export_pixtral(Export& gguf, const PixtralTower& tower, const LongestSide& tiler,
                    const PixtralProjector& projector);

}  // namespace percepta::families
