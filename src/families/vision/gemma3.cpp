// Gemma 3 (Google, 2025): SigLIP on a stretched square, averaged down to 16 x 16, normed and
// projected.
#include <algorithm>
#include "base/numbers.h"
#include "families/importers/ollama.h"
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"
#include "nn/weights.h"

namespace percepta::families::gemma3 {
namespace {

/// Cuts a long picture into crops, which follow the whole. Off unless the processor asks for it.
class PanAndScan {
 public:
  explicit PanAndScan(const Settings& processor)
      : enabled_(processor.flag("do_pan_and_scan", false)),
        least_side_(processor.count("pan_and_scan_min_crop_size", 256)),
        most_crops_(processor.integer("pan_and_scan_max_num_crops", 1, 64, 4)),
        least_ratio_(processor.real("pan_and_scan_min_ratio_to_activate", 1.2)) {}

  std::vector<Rect> crops(Size picture) const {
    const auto [across, along] = std::minmax(picture.width, picture.height);
    const double ratio = static_cast<double>(along) / across;
    const int count =
        std::min(most_crops_,
                 std::max(2, std::min(static_cast<int>(std::lround(ratio)), along / least_side_)));
    const int length = ceil_div(along, count);
    if (!enabled_ || ratio < least_ratio_ || std::min(length, across) < least_side_) return {};
    std::vector<Rect> crops;
    for (int start = 0; start < along; start += length) {
      const int kept = std::min(length, along - start);
      crops.push_back(picture.width >= picture.height ? Rect{{start, 0}, {kept, across}}
                                                      : Rect{{0, start}, {across, kept}});
    }
    return crops;
  }

 private:
  bool enabled_;
  int least_side_;
  int most_crops_;
  double least_ratio_;
};

Size pooled_grid(const Source& source, const nn::VitSettings& tower) {
  if (source.is_gguf())
    return tower.grid() / read_merge_side(source.tower, "projector.scale_factor", 4, tower);
  const std::optional<int> side = exact_sqrt(source.settings.count("mm_tokens_per_image", 256));
  if (!side || tower.grid().width % *side != 0) {
    source.settings.reject("mm_tokens_per_image", "it must be a square that divides the patches");
  }
  return Size::square(*side);
}

class Gemma3 : public VisionFamily {
 public:
  explicit Gemma3(const Source& source)
      : tower_(source.weights / Name{"v", "vision_tower.vision_model"},
               read_vit(source, siglip_defaults())),
        framing_(read_framing(source,
                              Framing::stretched(tower_.settings.image_size, Filter::kBilinear),
                              tower_.settings)),
        pan_and_scan_(source.processor()),
        grid_(pooled_grid(source, tower_.settings)) {
    const int width = tower_.settings.width;
    const nn::Binder projector = source.weights / Name{"mm", "multi_modal_projector"};
    Weight gain = (projector / Name{"soft_emb_norm", "mm_soft_emb_norm"} / "weight").vector(width);
    if (!source.is_gguf() && !source.settings.flag(kNormsHoldGains, false))
      gain = nn::mapped(gain, [](float offset) { return 1 + offset; });
    norm_ = nn::Norm({NormKind::kRms, tower_.settings.epsilon, gain});
    const nn::Binder projection =
        projector / Name{"input_projection.weight", "mm_input_projection_weight"};
    projection_ = nn::Linear(projection.transposed(projection.axis(-1), width));
  }

  Traits traits() const override {
    return {
        .width = projection_.outputs(), .placeholder = "<image_soft_token>", .non_causal = true};
  }

  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override {
    const std::vector<Rect> crops = pan_and_scan_.crops(recipe.picture());
    recipe.add(framing_(recipe, recipe.original()), crops.empty() ? Role::kWhole : Role::kOverview);
    for (int i = 0; i < std::ssize(crops); ++i) {
      recipe.add(framing_(recipe, recipe.original().crop(crops[i])), Role::kTile,
                 crops[i].origin.y == 0 ? Point{i, 0} : Point{0, i});
    }
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {grid_}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    return projection_(
        norm_(nn::average_pool(tower_(graph, pieces), tower_.patches.grids(pieces), grid_)));
  }

  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    if (layout.piece_count() > 1) layout.add_text("Here is the original image ");
    for (int piece = 0; piece < layout.piece_count(); ++piece) {
      if (piece > 0)
        layout.add_text(piece == 1 ? " and here are some crops to help you see better " : " ");
      layout.add_text("\n\n<start_of_image>");
      layout.add_piece(piece);
      layout.add_text("<end_of_image>\n\n");
    }
  }

  void export_to(Export& gguf) const override {
    gguf.begin("gemma3", tower_.settings);
    gguf.set("projector.scale_factor", tower_.settings.grid().width / grid_.width);
    gguf.at("mm.soft_emb_norm.weight").values = norm_.op.value().gain;
  }

 private:
  nn::Vit tower_;
  Framing framing_;
  PanAndScan pan_and_scan_;
  Size grid_;
  nn::Norm norm_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry = entry<Gemma3>("gemma3", [](const Source& source) {
  return source.is_projector("gemma3") || source.is_checkpoint("gemma3");
});

}  // namespace percepta::families::gemma3
