// Qwen2-VL (Wang et al., 2024): one ViT over the whole picture at its own resolution, with rotary
// positions, and 2 x 2 patches merged into each row.
#include "families/parts/qwen_vl.h"

namespace percepta::families::qwen2_vl {
namespace {

nn::VitSettings read_settings(const Source& source) {
  TowerKeys keys = qwen_keys();
  keys.width = "embed_dim";
  return read_vit(source,
                  {{.width = 1280, .heads = 16, .depth = 32, .activation = Activation::kQuickGelu},
                   kAnySize,
                   14,
                   kClipStatistics,
                   Bias::kIfPresent},
                  keys);
}

nn::BlockNames block_names() {
  nn::BlockNames names = qwen_block_names();
  names.up = "mlp.fc1";
  names.down = "mlp.fc2";
  return names;
}

class Qwen2Vl : public VisionFamily {
 public:
  explicit Qwen2Vl(const Source& source)
      : tower_(source, read_settings(source), block_names()),
        area_rule_(source, tower_.cells.side, {4, 16384}) {}

  Traits traits() const override { return qwen_traits(tower_.merger.mlp.outputs()); }
  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    tower_.cells.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_.cells.rows_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override { return tower_(graph, pieces); }
  video::Rule bind_video(const Source& source) const override {
    return video::qwen2(source, tower_.cells, {kQwenMarkers, "<|video_pad|>"});
  }

  void export_to(Export& gguf) const override { tower_.export_to(gguf, "qwen2vl_merger"); }

 private:
  Qwen2Tower tower_;
  AreaRule area_rule_;
};

}  // namespace

extern const Entry kEntry = entry<Qwen2Vl>(
    "qwen2-vl",
    [](const Source& source) {
      return source.is_projector("qwen2vl_merger") || source.is_checkpoint("qwen2_vl");
    },
    {.most_rows = 4096, .limit_key = "clip.vision.image_max_pixels"});

}  // namespace percepta::families::qwen2_vl
