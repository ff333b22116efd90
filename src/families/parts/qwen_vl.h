// What the Qwen-VL generations, and the models built on their pattern, have in common.
#pragma once

#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "families/video/rules.h"
#include "nn/rotary_tower.h"
#include "nn/two_frame_patches.h"

namespace percepta::families {

inline constexpr Markers kQwenMarkers{"<|vision_start|>", "<|vision_end|>"};

/// One piece for the whole picture, stretched to whole cells. A cell's patches merge into a row.
struct Cells {
  int merge;  ///< Patches along a cell's side.
  int side;   ///< The same in pixels.
  int64_t merged_width;
  Filter filter;

  Cells(const Source& source, const nn::VitSettings& tower, Filter usual,
        std::string_view merge_key = "spatial_merge_size");

  void stretch(Recipe& recipe, Size size) const {
    recipe.add(recipe.resize(recipe.original(), size, filter));
  }
  PieceRows rows_of(const Piece& piece) const { return {piece.size / side}; }
};

/// Chooses a size in whole cells that keeps a picture's area between two limits.
class AreaRule {
 public:
  static constexpr LimitSupport kSupport{.least = true, .most = true};

  /// `defaults` counts cells. A checkpoint counts pixels, in each of `frames`.
  AreaRule(const Source& source, int cell, Bounds defaults, int frames = 1);
  static AreaRule in_pixels(const Source& source, int cell, Bounds defaults);
  Size operator()(Size picture, const TokenLimits& limits) const;
  static void check_aspect_ratio(Size picture);
  const Bounds& pixels() const { return pixels_; }
  void export_to(Export& gguf) const;

 private:
  int cell_;
  Bounds pixels_;
};

TowerKeys qwen_keys();
nn::BlockNames qwen_block_names();
/// Of Qwen2.5-VL's tower, with that many heads of keys unless its config says otherwise.
nn::VitSettings read_qwen25_settings(const Source& source, int key_heads = 0);
Traits qwen_traits(int64_t width);

/// Norms each patch, merges them, and applies two layers.
struct QwenMerger {
  nn::Norm norm;
  nn::Mlp mlp;
  int side = 2;

  Value operator()(Value x, const Grids& grids) const {
    return mlp(nn::merge(norm(x), grids, side));
  }
};

/// The tower and merger of Qwen2-VL and Qwen2.5-VL, which differ only in their blocks.
struct Qwen2Tower {
  nn::VitSettings settings;
  Cells cells;
  nn::TwoFramePatches patches;
  nn::RotaryTower blocks;
  QwenMerger merger;

  Qwen2Tower(const Source& source, const nn::VitSettings& of_tower, const nn::BlockNames& names);

  Value operator()(Graph& graph, Pieces pieces) const;
  /// Qwen2.5-VL's: in all blocks but a few.
  void read_windows(const Settings& tower);
  void export_to(Export& gguf, std::string_view projector) const;
};

}  // namespace percepta::families
