// Qwen2-VL (Wang et al., 2024): one ViT over the whole picture at its own resolution, with rotary
// positions, and 2 x 2 patches merged into each row.
#include "families/common/qwen_vl.h"

namespace percepta::families {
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

class Qwen2Vl : public Qwen2Pattern {
 public:
  explicit Qwen2Vl(const Source& source)
      : Qwen2Pattern(source, read_settings(source), block_names()) {}

  void describe(Export& gguf) const override { describe_as("qwen2vl_merger", gguf); }
};

}  // namespace

extern const Entry kQwen2Vl = entry<Qwen2Vl>("qwen2-vl", [](const Source& source) {
  return source.is_projector("qwen2vl_merger") || source.is_checkpoint("qwen2_vl");
});

}  // namespace percepta::families
