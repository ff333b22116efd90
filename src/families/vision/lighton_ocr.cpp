// LightOnOCR (LightOn, 2025): Mistral Small's tower and merger, with no rows between the lines.
#include "families/parts/pixtral_tower.h"

namespace percepta::families::lighton_ocr {
namespace {

class LightonOcr : public VisionFamily {
 public:
  explicit LightonOcr(const Source& source)
      : tower_(source, "vision_encoder"),
        tiler_(source, tower_.settings, 1),
        merger_(source, projector_of(source), tower_.settings.width, 1e-6F),
        mlp_(bind_pixtral_mlp(source, projector_of(source), tower_.settings.width)) {}

  Traits traits() const override {
    return {.width = mlp_.outputs(), .placeholder = "<|image_pad|>", .limits = {.most = true}};
  }

  /// In whole patches, not cells: the tower sees an odd line or column, and the merger drops it.
  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    // The reference would give no rows for less.
    const auto at_least_a_cell = [&](Size patches) {
      return Size{std::max(patches.width, merger_.side), std::max(patches.height, merger_.side)};
    };
    const Size grid = tiler_.grid_of(recipe.picture(), limits, [&](Size patches) {
      return (at_least_a_cell(patches) / merger_.side).area();
    });
    recipe.add(
        recipe.resize(recipe.original(), at_least_a_cell(grid) * tiler_.cell, tiler_.filter));
  }
  PieceRows rows_of(const Piece& piece) const override {
    return {piece.size / tiler_.cell / merger_.side};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = tower_.patches.grids(pieces);
    const Grids kept = grids / merger_.side * merger_.side;
    return mlp_(merger_(nn::crop(tower_(graph, pieces), grids, kept), kept));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("lightonocr", tower_.settings, tiler_.longest);
    gguf.set("spatial_merge_size", merger_.side);
    gguf.reorder_heads(tower_.settings, nn::pairs_adjacent);
  }

 private:
  static nn::Binder projector_of(const Source& source) {
    return source.weights / Name{"mm", "vision_projection"};
  }

  PixtralTower tower_;
  LongestSide tiler_;
  PatchMerger merger_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<LightonOcr>("lighton-ocr", is_lighton_ocr);

}  // namespace percepta::families::lighton_ocr
