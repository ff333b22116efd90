// Mistral Small 3.1 and later (Mistral AI, 2025): Pixtral with 2 x 2 patches merged into each row.
#include "families/parts/pixtral_tower.h"

namespace percepta::families {
namespace {

int read_merge(const Source& source) {
  return (source.is_gguf() ? source.tower : source.settings)
      .integer("spatial_merge_size", 1, 16, 2);
}

/// Mistral Small 3.2 comes without a processor's file, and its config says all that one would.
Source with_usual_processor(Source source) {
  source.needs_processor = false;
  return source;
}

class Mistral3 : public VisionFamily {
 public:
  explicit Mistral3(const Source& source)
      : side_(read_merge(source)),
        tower_(with_usual_processor(source)),
        tiler_(with_usual_processor(source), tower_.settings, side_),
        projector_(source, tower_.settings.width) {
    const int64_t width = tower_.settings.width;
    const nn::Binder projector = source.weights / Name{"mm", "multi_modal_projector"};
    const auto epsilon = static_cast<float>(
        source.settings.real("text_config.rms_norm_eps", tower_.settings.epsilon));
    norm_ = nn::rms_norm(projector / Name{"input_norm", "norm"}, width, epsilon);
    merger_ = nn::Linear(projector / Name{"patch_merger", "patch_merger.merging_layer"}, width,
                         width * side_ * side_, Bias::kIfPresent)
                  .for_channels_last(width);
  }

  Traits traits() const override { return projector_.traits(); }
  void tile(Recipe& recipe, const TokenLimits& limits) const override { tiler_(recipe, limits); }
  PieceRows rows_of(const Piece& piece) const override { return {piece.size / tiler_.cell}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_.mlp(
        merger_(nn::merge(norm_(tower_(graph, pieces)), tower_.patches.grids(pieces), side_)));
  }
  Weight separators() const override { return projector_.line_break; }
  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    PixtralProjector::lay_out(layout);
  }
  void export_to(Export& gguf) const override { export_pixtral(gguf, tower_, tiler_, projector_); }

 private:
  int side_;
  PixtralTower tower_;
  LongestSide tiler_;
  PixtralProjector projector_;
  nn::Norm norm_;
  nn::Linear merger_;
};

}  // namespace

extern const Entry kMistral3 = entry<Mistral3>(
    "mistral3", [](const Source& source) { return has_pixtral_tower(source, true); });

}  // namespace percepta::families
