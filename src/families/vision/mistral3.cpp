// Mistral Small 3.1 and later (Mistral AI, 2025): Pixtral with 2 x 2 patches merged into each row.
#include "families/parts/pixtral_tower.h"

namespace percepta::families::mistral3 {
namespace {

class Mistral3 : public VisionFamily {
 public:
  // Mistral Small 3.2 comes without a processor's file, and its config says all that one would.
  explicit Mistral3(const Source& source)
      : tower_(source.with_optional_processor()),
        merger_(source, source.weights / Name{"mm", "multi_modal_projector"}, tower_.settings.width,
                tower_.settings.epsilon),
        tiler_(source.with_optional_processor(), tower_.settings, merger_.side),
        projector_(source, tower_.settings.width) {}

  Traits traits() const override { return projector_.traits(); }
  void tile(Recipe& recipe, const TokenLimits& limits) const override { tiler_(recipe, limits); }
  PieceRows rows_of(const Piece& piece) const override { return {piece.size / tiler_.cell}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_.mlp(merger_(tower_(graph, pieces), tower_.patches.grids(pieces)));
  }
  Weight separators() const override { return projector_.line_break; }
  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    projector_.lay_out(layout);
  }
  void export_to(Export& gguf) const override { export_pixtral(gguf, tower_, tiler_, projector_); }

 private:
  PixtralTower tower_;
  PatchMerger merger_;
  LongestSide tiler_;
  PixtralProjector projector_;
};

}  // namespace

extern const Entry kEntry = entry<Mistral3>(
    "mistral3", [](const Source& source) { return has_pixtral_tower(source, true); },
    {.most_rows = 1024, .limit_key = "clip.vision.preproc_image_size"});

}  // namespace percepta::families::mistral3
