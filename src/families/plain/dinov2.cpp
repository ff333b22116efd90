// DINOv2 (Oquab et al., 2023): a ViT with layer scales, whose positions stretch to any size.
// Pooled: the class token.
#include "families/parts/plain_vit.h"
#include "families/parts/tower_settings.h"

namespace percepta::families {
namespace {

PlainVitParts bind_dinov2(const Source& source) {
  nn::VitSettings defaults{
      {.width = 768, .heads = 12, .depth = 12, .layer_scale = true}, 224, 14, kImageNetStatistics};
  defaults.class_tokens = 1;
  defaults.resampling = nn::Resampling::kCubic;
  if (!source.tower.flag("qkv_bias", true)) defaults.attention_bias = Bias::kIfPresent;
  nn::VitSettings settings = read_vit(source, defaults);

  const nn::Binder tower = tower_under(source, "dinov2");
  nn::VitNames names = google_vit_names(tower);
  nn::BlockNames& block = names.block;
  block.norm1 = "norm1";
  block.scale1 = "layer_scale1.lambda1";
  block.norm2 = "norm2";
  block.scale2 = "layer_scale2.lambda1";
  settings.gated = source.tower.flag("use_swiglu_ffn", false);
  if (settings.gated) settings.activation = Activation::kSilu;
  const bool is_split = (tower / names.layers / "0.mlp.gate_proj").has_weight();
  block.gate = is_split ? "mlp.gate_proj" : "";
  block.up = is_split ? "mlp.up_proj" : settings.gated ? "mlp.weights_in" : "mlp.fc1";
  block.down = is_split ? "mlp.down_proj" : settings.gated ? "mlp.weights_out" : "mlp.fc2";
  return {{tower, settings, names}, Framing::cropped(224), pool_class_token};
}

}  // namespace

extern const Entry kDinov2 = entry<PlainVit<bind_dinov2>>(
    "dinov2", [](const Source& source) { return source.is_checkpoint("dinov2"); });

}  // namespace percepta::families
