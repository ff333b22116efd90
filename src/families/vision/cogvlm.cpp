// CogVLM (Wang et al., 2023): EVA2-CLIP, whose norms follow each branch, a gated projector, and a
// learned row at each end.
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::cogvlm {
namespace {

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings defaults{.normalization = kClipStatistics, .class_tokens = 1, .post_norm = false};
  return read_vit(source, defaults);
}

class Cogvlm : public VisionFamily {
 public:
  explicit Cogvlm(const Source& source) : tower_(source.weights / "v", read_settings(source)) {
    const nn::Binder mm = source.weights / "mm";
    projector_ = {{mm / "model.fc", mm / "post_fc_norm", mm / "gate", mm / "up", mm / "down"},
                  tower_.settings.width};
    ends_ = nn::stacked({(source.weights / "v.boi").vector(projector_.outputs()),
                         (source.weights / "v.eoi").vector(projector_.outputs())});
  }

  Traits traits() const override {
    return {.width = projector_.outputs(), .positions = Positions::kShared};
  }
  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override {
    Framing::stretched(tower_.settings.image_size, Filter::kBicubic)(recipe);
  }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.settings.grid()}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = tower_.patches.grids(pieces);
    const nn::Sequence sequence = tower_.sequence(grids);
    Value x = tower_.embed(graph, pieces);
    for (const nn::Block& block : tower_.blocks) {
      x = x + block.norm1(block.attention(x, sequence));
      x = x + block.norm2(block.mlp(x));
    }
    return projector_(nn::drop_leading(x, grids, 1));
  }

  Weight separators() const override { return ends_; }

  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    layout.add_separator(0);
    layout.add_piece(0);
    layout.add_separator(1);
  }

 private:
  nn::Vit tower_;
  nn::GluProjector projector_;
  Weight ends_;
};

}  // namespace

extern const Entry kEntry =
    entry<Cogvlm>("cogvlm", [](const Source& source) { return source.is_projector("cogvlm"); });

}  // namespace percepta::families::cogvlm
