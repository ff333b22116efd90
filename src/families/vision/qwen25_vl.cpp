// Qwen2.5-VL (Bai et al., 2025): Qwen2-VL with RMS norms, gated MLPs, and windows in all blocks
// but a few. Qwen2.5-Omni has the same tower, and other markers.
#include "families/parts/qwen_vl.h"

namespace percepta::families::qwen25_vl {
namespace {

constexpr Markers kOmniMarkers{"<|vision_bos|>", "<|vision_eos|>"};

bool is_omni(const Source& source) {
  return source.is_projector("qwen2.5o") || source.is_checkpoint("qwen2_5_omni") ||
         source.is_checkpoint("qwen2_5_omni_thinker");
}

/// A GGUF has it only if it is not that of the published models.
int usual_positions_a_second(bool is_omni) { return is_omni ? 25 : 2; }

/// Pictures do not need it, so a value that cannot be used is 0, and matters only to clips.
int read_positions_a_second(const Source& source) try {
  const int usual = usual_positions_a_second(is_omni(source));
  if (source.is_gguf()) return source.tower.count("tokens_per_second", usual);
  return is_omni(source) ? source.settings.count("position_id_per_seconds", usual)
                         : source.tower.count("tokens_per_second", 4);
} catch (const Failure&) {
  return 0;
}

class Qwen25Vl : public VisionFamily {
 public:
  explicit Qwen25Vl(const Source& source)
      : tower_(source, read_qwen25_settings(source), qwen_block_names()),
        area_rule_(source, tower_.cells.side, {4, 16384}),
        is_omni_(is_omni(source)),
        positions_a_second_(read_positions_a_second(source)) {
    tower_.read_windows(source.tower);
  }

  Traits traits() const override {
    Traits traits = qwen_traits(tower_.merger.mlp.outputs());
    if (!is_omni_) return traits;
    traits.placeholder = "<|IMAGE|>";
    traits.markers = kOmniMarkers;
    return traits;
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    tower_.cells.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_.cells.rows_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override { return tower_(graph, pieces); }

  video::Rule bind_video(const Source& source) const override {
    if (positions_a_second_ == 0)
      source.tower.reject("tokens_per_second", "it must be a whole number");
    if (is_omni_)
      return video::qwen2(source, tower_.cells,
                          {kOmniMarkers, "<|VIDEO|>", positions_a_second_, true});
    return video::qwen2(source, tower_.cells, {kQwenMarkers, "<|video_pad|>", positions_a_second_});
  }

  void export_to(Export& gguf) const override {
    tower_.export_to(gguf, is_omni_ ? "qwen2.5o" : "qwen2.5vl_merger");
    if (positions_a_second_ > 0 && positions_a_second_ != usual_positions_a_second(is_omni_))
      gguf.set("tokens_per_second", positions_a_second_);
  }

 private:
  Qwen2Tower tower_;
  AreaRule area_rule_;
  bool is_omni_;
  int positions_a_second_;
};

}  // namespace

extern const Entry kEntry = entry<Qwen25Vl>(
    "qwen2.5-vl",
    [](const Source& source) {
      return source.is_projector("qwen2.5vl_merger") || source.is_checkpoint("qwen2_5_vl") ||
             (is_omni(source) && source.is_declared());
    },
    {.most_rows = 4096, .limit_key = "clip.vision.image_max_pixels"});

}  // namespace percepta::families::qwen25_vl
