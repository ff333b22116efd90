// What the Qwen-VL generations, and the models built on their pattern, have in common.
#pragma once

#include "families/common/processor.h"
#include "families/common/tower_settings.h"
#include "nn/rotary_tower.h"

namespace percepta::families {

/// One picture, stretched to whole cells of merged patches, between two markers.
class MergedPatches : public VisionFamily {
 public:
  PieceRows rows_of(const Piece& piece) const override { return {piece.size / cell()}; }
  void cut(Recipe& recipe) const override {
    recipe.add(recipe.resize(recipe.original(), size_for(recipe.picture()), filter_));
  }
  void lay_out(const Recipe& /*recipe*/, Layout& layout) const override {
    layout.add_text(markers_.before);
    layout.add_piece(0);
    layout.add_text(markers_.after);
  }

 protected:
  struct Markers {
    std::string_view before;
    std::string_view after;
  };
  static constexpr Markers kQwenMarkers{"<|vision_start|>", "<|vision_end|>"};

  MergedPatches(const Source& source, const nn::VitSettings& settings, Filter filter,
                Markers markers, std::string_view merge_key = "spatial_merge_size")
      : settings_(settings),
        merge_(read_merge_side(source.tower, merge_key, 2, settings)),
        filter_(read_filter(source, filter)),
        markers_(markers) {}

  /// In pixels, a whole number of cells.
  virtual Size size_for(Size picture) const = 0;

  const nn::VitSettings& settings() const { return settings_; }
  int merge() const { return merge_; }
  int cell() const { return settings_.patch * merge_; }
  int64_t merged_width() const { return int64_t{settings_.width} * merge_ * merge_; }

 private:
  nn::VitSettings settings_;
  int merge_;
  Filter filter_;
  Markers markers_;
};

/// The rule that keeps a picture's area between two limits.
class AreaRule {
 public:
  /// `defaults` counts cells. A checkpoint counts pixels, in each of `frames`.
  AreaRule(const Source& source, int cell, Limits defaults, int frames = 1);
  Size operator()(Size picture) const;

 private:
  int cell_;
  int64_t least_pixels_;
  int64_t most_pixels_;
};

TowerKeys qwen_keys();
nn::BlockNames qwen_block_names();

/// Norms each patch, merges them, and applies two layers.
struct QwenMerger {
  nn::Norm norm;
  nn::Mlp mlp;
  int side = 2;

  Value operator()(Value x, const Grids& grids) const {
    return mlp(nn::merge(norm(x), grids, side));
  }
};

/// Qwen2-VL and Qwen2.5-VL, which differ only in their blocks.
class Qwen2Pattern : public MergedPatches {
 public:
  Traits traits() const override {
    return {merger_.mlp.outputs(), "<|image_pad|>", Positions::kMultimodal};
  }
  Value forward(Graph& graph, Pieces pieces) const override;

 protected:
  Qwen2Pattern(const Source& source, const nn::VitSettings& settings, const nn::BlockNames& names);
  Size size_for(Size picture) const override { return area_rule_(picture); }
  void use_windows(int side, std::vector<int> full_attention);
  void describe_as(std::string_view projector, Export& gguf) const;

 private:
  AreaRule area_rule_;
  nn::PatchEmbedding patches_;
  nn::RotaryTower tower_;
  QwenMerger merger_;
};

}  // namespace percepta::families
