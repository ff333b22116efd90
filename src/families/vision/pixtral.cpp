// Pixtral (Mistral AI, 2024): a row for each patch.
#include "families/parts/pixtral_tower.h"

namespace percepta::families::pixtral {
namespace {

class Pixtral : public VisionFamily {
 public:
  explicit Pixtral(const Source& source)
      : tower_(source),
        tiler_(source, tower_.settings, 1),
        projector_(source, tower_.settings.width) {
    source.tower.assume("spatial_merge_size", "1");
  }

  Traits traits() const override { return projector_.traits(); }
  void tile(Recipe& recipe, const TokenLimits& limits) const override { tiler_(recipe, limits); }
  PieceRows rows_of(const Piece& piece) const override { return {piece.size / tiler_.cell}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_.mlp(tower_(graph, pieces));
  }
  Weight separators() const override { return projector_.line_break; }
  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    projector_.lay_out(layout);
  }
  void export_to(Export& gguf) const override { export_pixtral(gguf, tower_, tiler_, projector_); }

 private:
  PixtralTower tower_;
  LongestSide tiler_;
  PixtralProjector projector_;
};

}  // namespace

extern const Entry kEntry =
    entry<Pixtral>("pixtral", [](const Source& source) { return has_pixtral_tower(source, false); },
                   {.most_rows = 1024, .limit_key = "clip.vision.preproc_image_size"});

}  // namespace percepta::families::pixtral
