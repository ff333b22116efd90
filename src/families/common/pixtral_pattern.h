#pragma once

#include "families/common/tower_settings.h"
#include "nn/rotary_tower.h"

namespace percepta::families {

/// Pixtral's tower, projector and prompt: one picture at its own resolution, with the language
/// model's [IMG_BREAK] between the lines of rows.
class PixtralPattern : public VisionFamily {
 public:
  /// Whether this is Pixtral's tower, with patches merged or not.
  static bool matches(const Source& source, bool merged);

  Traits traits() const override { return {projector_.outputs(), "[IMG]"}; }
  void cut(Recipe& recipe) const override;
  PieceRows rows_of(const Piece& piece) const override { return {piece.size / cell_}; }
  Value forward(Graph& graph, Pieces pieces) const override;
  Weight separators() const override { return line_break_; }
  void lay_out(const Recipe& recipe, Layout& layout) const override;
  void describe(Export& gguf) const override;

 protected:
  PixtralPattern(const Source& source, int merge);

  /// What comes between the tower and the projector.
  virtual Value merge_patches(Value x, const Grids& /*grids*/) const { return x; }

  const nn::VitSettings& settings() const { return settings_; }

 private:
  Size grid_within(Size picture, int longest_side) const;

  nn::VitSettings settings_;
  int cell_;
  int longest_side_;
  std::optional<int> most_rows_;
  Filter filter_;
  nn::PatchEmbedding patches_;
  nn::Norm pre_norm_;
  nn::RotaryTower tower_;
  nn::Mlp projector_;
  Weight line_break_;
};

}  // namespace percepta::families
