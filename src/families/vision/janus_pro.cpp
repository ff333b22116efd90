// Janus-Pro (DeepSeek, 2025): one padded view through a SigLIP tower, and two layers.
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::janus_pro {
namespace {

nn::Vit bind_tower(const Source& source) {
  require_flag(source.tower, "use_qk_norm", false);
  nn::VitNames names;
  names.block.out = "self_attn.projection_layer";
  return {source.weights / Name{"v", "vision_model"},
          read_vit(source, {{1024, 16, 24}, 384, 16, kClipStatistics}), names};
}

class JanusPro : public VisionFamily {
 public:
  explicit JanusPro(const Source& source)
      : tower_(bind_tower(source)),
        filter_(read_filter(source, Filter::kBicubic)),
        least_side_(source.processor().integer("min_size", 1, tower_.settings.image_size,
                                               std::min(14, tower_.settings.image_size))),
        mlp_(nn::Mlp::plain(source.weights / Name{"mm.0", "aligner.fc1"},
                            source.weights / Name{"mm.1", "aligner.hidden_layers.0"},
                            tower_.settings.width, tower_.settings.activation)) {
    require_integer(source.tower, "depth", 2);
    require_flag(source.processor(), "do_pad", true);
    require_integer(source.processor(), "size.height", tower_.settings.image_size);
  }

  Traits traits() const override {
    return {mlp_.outputs(), "<image_placeholder>", {"<begin_of_image>", "<end_of_image>"}};
  }

  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override {
    const int side = tower_.settings.image_size;
    const Canvas fitted = recipe.resize(
        recipe.original(), media::with_long_side(recipe.picture(), side, least_side_), filter_);
    recipe.add(
        recipe.pad_centred(fitted, Size::square(side), mean_colour(tower_.settings.normalization)));
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.settings.grid()}; }
  Value forward(Graph& graph, Pieces pieces) const override { return mlp_(tower_(graph, pieces)); }
  void export_to(Export& gguf) const override { gguf.begin("janus_pro", tower_.settings); }

 private:
  nn::Vit tower_;
  Filter filter_;
  int least_side_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<JanusPro>(
    "janus-pro", [](const Source& source) { return source.declares("janus_pro", "janus"); });

}  // namespace percepta::families::janus_pro
