// Nemotron Nano V2 VL (NVIDIA, 2025): RADIO, a ViT with register tokens, over InternVL's tiles.
#include "families/parts/closest_tiles.h"
#include "families/parts/nemotron.h"

namespace percepta::families::nemotron_v2_vl {
namespace {

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings settings = read_vit(
      source, {.patch_bias = Bias::kIfPresent, .class_has_position = false, .post_norm = false});
  settings.class_tokens = static_cast<int>(std::min<int64_t>(
      (source.weights / "v.class_embd").rows_of(settings.width), Settings::kMaxCount));
  nemotron::restore_statistics(source, settings);
  return settings;
}

class NemotronV2Vl : public VisionFamily {
 public:
  explicit NemotronV2Vl(const Source& source)
      : tower_(source, {source.weights / "v", read_settings(source)}),
        tiler_(tower_.tiler(1, 12)),
        norm_(nn::rms_norm(source.weights / "mm.model.mlp.0", tower_.width(), 1e-5F)),
        mlp_(nn::Mlp::plain(source.weights / "mm.model.mlp.1", source.weights / "mm.model.mlp.3",
                            tower_.width(), Activation::kReluSquared, Bias::kIfPresent)) {}

  Traits traits() const override {
    return {.width = mlp_.outputs(),
            .placeholder = "<image>",
            .markers = kInternvlMarkers,
            .limits = tiler_.budget.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    tiler_(recipe, limits, [&](Size size) {
      return recipe.resize_unrounded(recipe.original(), size, Filter::kBicubic,
                                     tower_.vit.settings.normalization);
    });
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.grid()}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(norm_(tower_(graph, pieces)));
  }

 private:
  ShuffledVit tower_;
  ClosestTiles tiler_;
  nn::Norm norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<NemotronV2Vl>("nemotron-v2-vl", [](const Source& source) {
  return source.is_projector("nemotron_v2_vl") && !nemotron::is_omni_under_v2_type(source);
});

}  // namespace percepta::families::nemotron_v2_vl
