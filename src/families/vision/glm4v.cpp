// GLM-4.1V and later (Zhipu AI, 2025): Qwen2-VL's pattern with learned positions as well, and a
// gated projector. GLM-OCR has no such positions, and norms its queries and keys.
#include "families/parts/glm_tower.h"
#include "media/sizing.h"

namespace percepta::families::glm4v {
namespace {

bool is_ocr(const Source& source) {
  return source.is_gguf() ? (source.weights / "v.blk.0.attn_q_norm").has_weight()
                          : source.is_checkpoint("glm_ocr") ||
                                source.tower.text("model_type", "") == "glm_ocr_vision";
}

class Glm4v : public VisionFamily {
 public:
  explicit Glm4v(const Source& source)
      : tower_(source, is_ocr(source) ? GlmTower::Form::kLater : GlmTower::Form::kFirst),
        area_rule_(source, tower_.cells().side, {8, 6144}, 2) {}

  Traits traits() const override { return tower_.traits(); }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    const Size picture = media::with_sides_at_least(recipe.picture(), tower_.cells().side);
    tower_.cells().stretch(recipe, area_rule_(picture, limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_.cells().rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override { return tower_(graph, pieces); }
  video::Rule bind_video(const Source& source) const override {
    return is_ocr(source) ? nullptr : video::glm(source, tower_.cells());
  }

  void export_to(Export& gguf) const override { tower_.export_to(gguf, "glm4v"); }

 private:
  GlmTower tower_;
  AreaRule area_rule_;
};

}  // namespace

extern const Entry kEntry =
    entry<Glm4v>("glm4v",
                 [](const Source& source) {
                   return source.is_projector("glm4v") || source.is_checkpoint("glm4v") ||
                          source.is_checkpoint("glm4v_moe") || source.is_checkpoint("glm46v") ||
                          source.is_checkpoint("glm_ocr");
                 },
                 {.most_rows = 4096});

}  // namespace percepta::families::glm4v
