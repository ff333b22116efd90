// PaddleOCR-VL (Baidu, 2025): SigLIP at any size, with Qwen2-VL's rotary positions and merger.
#include <cmath>

#include "base/numbers.h"
#include "families/parts/qwen_vl.h"

namespace percepta::families::paddleocr_vl {
namespace {

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings settings = read_vit(
      source, {{1152, 16, 27, 1e-6F, Activation::kGeluTanh}, kAnySize, 14, kClipStatistics});
  settings.resampling = nn::Resampling::kLinear;
  settings.rotary = read_rotary(source, settings);
  return settings;
}

class PaddleocrVl : public VisionFamily {
 public:
  explicit PaddleocrVl(const Source& source)
      : tower_(source.weights / Name{"v", "visual.vision_model"}, read_settings(source)),
        cells_(source, tower_.settings, Filter::kBicubic),
        area_rule_(AreaRule::in_pixels(source, cells_.side,
                                       {Size::square(384).area(), Size::square(1536).area()})) {
    // An earlier way to give positions, which the model no longer takes.
    (source.weights / "visual.vision_model.embeddings.packing_position_embedding").ignore();
    const nn::Binder merger = source.weights / Name{"mm", "mlp_AR"};
    merger_ = {{merger / Name{"input_norm", "pre_norm"}, tower_.settings.width, nn::kTorchEpsilon},
               nn::Mlp::plain(merger / Name{"1", "linear_1"}, merger / Name{"2", "linear_2"},
                              cells_.merged_width),
               cells_.merge};
  }

  Traits traits() const override {
    return {.width = merger_.mlp.outputs(),
            .placeholder = "<|IMAGE_PLACEHOLDER|>",
            .markers = {"<|IMAGE_START|>", "<|IMAGE_END|>"},
            .positions = Positions::kMultimodal,
            .limits = AreaRule::kSupport};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    Size size = recipe.picture();
    for (const auto& [side, other] :
         {std::pair(&size.height, &size.width), std::pair(&size.width, &size.height)}) {
      if (*side >= cells_.side) continue;
      *other = round_half_even(std::min(static_cast<double>(*other) * cells_.side / *side, 1e9));
      *side = cells_.side;
    }
    cells_.stretch(recipe, area_rule_(size, limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    return merger_(tower_(graph, pieces), tower_.patches.grids(pieces));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("paddleocr", tower_.settings,
               static_cast<int>(std::sqrt(static_cast<double>(area_rule_.pixels().most))));
    gguf.set("spatial_merge_size", cells_.merge);
    area_rule_.export_to(gguf);
  }

 private:
  nn::Vit tower_;
  Cells cells_;
  AreaRule area_rule_;
  QwenMerger merger_;
};

}  // namespace

extern const Entry kEntry = entry<PaddleocrVl>("paddleocr-vl", [](const Source& source) {
  return source.declares("paddleocr", "paddleocr_vl");
});

}  // namespace percepta::families::paddleocr_vl
