// What Pixtral and the models built on it have in common.
#pragma once

#include "families/parts/tower_settings.h"
#include "nn/rotary_tower.h"

namespace percepta::families {

/// Whether the model has Pixtral's tower, with patches merged or not.
bool has_pixtral_tower(const Source& source, bool merged);

struct PixtralTower {
  nn::VitSettings settings;
  nn::PatchEmbedding patches;
  nn::Norm pre_norm;
  nn::RotaryTower blocks;

  explicit PixtralTower(const Source& source);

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

  void operator()(Recipe& recipe, const TokenLimits& limits) const;
};

/// Two layers, and the language model's [IMG_BREAK] to go between the lines of rows.
struct PixtralProjector {
  nn::Mlp mlp;
  Weight line_break;

  PixtralProjector(const Source& source, int64_t inputs);

  Traits traits() const {
    return {.width = mlp.outputs(), .placeholder = "[IMG]", .limits = {.most = true}};
  }
  static void lay_out(PromptLayout& layout);
};

void export_pixtral(Export& gguf, const PixtralTower& tower, const LongestSide& tiler,
                    const PixtralProjector& projector);

}  // namespace percepta::families
