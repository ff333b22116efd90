#pragma once

#include "families/common/llava_tower.h"

namespace percepta::families {

/// LLaVA-NeXT's scheme: an overview, then the tiles joined into one map, with the padding cut off
/// and a learned row after each line.
class AnyResolution : public VisionFamily {
 public:
  explicit AnyResolution(const Source& source);

  static bool matches(const Source& source);

  Traits traits() const override { return {projector_.outputs(), "<image>"}; }
  void cut(Recipe& recipe) const override;
  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.settings().grid()}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_(tower_(graph, pieces));
  }
  Weight separators() const override { return newline_; }
  void lay_out(const Recipe& recipe, Layout& layout) const override;
  void describe(Export& gguf) const override;

 private:
  LlavaTower tower_;
  nn::Mlp projector_;
  Weight newline_;
  Filter filter_;
  std::vector<Size> canvases_;
};

}  // namespace percepta::families
