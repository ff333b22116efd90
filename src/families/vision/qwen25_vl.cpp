// Qwen2.5-VL (Bai et al., 2025): Qwen2-VL with RMS norms, gated MLPs, and windows in all blocks
// but a few. Qwen2.5-Omni has the same tower, and other markers.
#include "families/parts/qwen_vl.h"

namespace percepta::families {
namespace {

bool is_omni(const Source& source) {
  return source.is_projector("qwen2.5o") || source.is_checkpoint("qwen2_5_omni") ||
         source.is_checkpoint("qwen2_5_omni_thinker");
}

class Qwen25Vl : public VisionFamily {
 public:
  explicit Qwen25Vl(const Source& source)
      : tower_(source, read_qwen25_settings(source), qwen_block_names()),
        area_rule_(source, tower_.cells.side, {4, 16384}),
        is_omni_(is_omni(source)) {
    tower_.read_windows(source.tower);
  }

  Traits traits() const override {
    Traits traits = qwen_traits(tower_.merger.mlp.outputs());
    if (!is_omni_) return traits;
    traits.placeholder = "<|IMAGE|>";
    traits.markers = {"<|vision_bos|>", "<|vision_eos|>"};
    return traits;
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    tower_.cells.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_.cells.rows_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override { return tower_(graph, pieces); }

  void export_to(Export& gguf) const override {
    tower_.export_to(gguf, is_omni_ ? "qwen2.5o" : "qwen2.5vl_merger");
  }

 private:
  Qwen2Tower tower_;
  AreaRule area_rule_;
  bool is_omni_;
};

}  // namespace

extern const Entry kQwen25Vl = entry<Qwen25Vl>("qwen2.5-vl", [](const Source& source) {
  return source.is_projector("qwen2.5vl_merger") || source.is_checkpoint("qwen2_5_vl") ||
         (is_omni(source) && source.is_declared());
});

}  // namespace percepta::families
