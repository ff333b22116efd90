// GLM-Edge-V (Zhipu AI, 2024): SigLIP on a padded square, 2 x 2 patches merged, a gated projector,
// and a learned row at each end.
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::glm_edge {
namespace {

constexpr int kMerge = 2;

class GlmEdge : public VisionFamily {
 public:
  explicit GlmEdge(const Source& source)
      : tower_(source.weights / "v", read_vit(source, siglip_defaults())) {
    if (tower_.settings.grid().width % kMerge != 0)
      source.tower.reject("image_size", "it must be an even number of patches");
    const nn::Binder adapter = source.weights / "adapter";
    const nn::Binder glu = adapter / "linear";
    merger_ = nn::Linear::of_kernel(adapter / "conv", (adapter / "conv.weight").axis(0),
                                    tower_.settings.width, Size::square(kMerge));
    projector_ = {
        {glu / "linear", glu / "norm1", glu / "gate", glu / "dense_h_to_4h", glu / "dense_4h_to_h"},
        merger_.outputs()};
    ends_ = nn::stacked({(adapter / "boi").vector(projector_.outputs()),
                         (adapter / "eoi").vector(projector_.outputs())});
  }

  Traits traits() const override { return {projector_.outputs(), "<|begin_of_image|>"}; }

  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override {
    const Size square = Size::square(tower_.settings.image_size);
    const Canvas fitted = recipe.resize(
        recipe.original(), media::fitted_within(recipe.picture(), square), Filter::kBicubic);
    recipe.add(recipe.pad(fitted, square, {}, {}));
  }

  PieceRows rows_of(const Piece& /*piece*/) const override {
    return {tower_.settings.grid() / kMerge};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_(
        merger_(nn::merge(tower_(graph, pieces), tower_.patches.grids(pieces), kMerge)));
  }

  Weight separators() const override { return ends_; }

  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    layout.add_separator(0);
    layout.add_piece(0);
    layout.add_separator(1);
  }

 private:
  nn::Vit tower_;
  nn::Linear merger_;
  nn::GluProjector projector_;
  Weight ends_;
};

}  // namespace

extern const Entry kEntry =
    entry<GlmEdge>("glm-edge", [](const Source& source) { return source.is_projector("adapter"); });

}  // namespace percepta::families::glm_edge
