#include "families/parts/plain_vit.h"

#include "families/parts/tower_settings.h"
#include "nn/query_pooling.h"

namespace percepta::families {

Pooling pool_by_probe(const Source& source, const nn::Vit& tower) {
  const nn::VitSettings& settings = tower.settings;
  const int64_t width = settings.width;
  const nn::Binder head = source.weights / "vision_model.head";
  const Weight probe = (head / "probe").vector(width);
  const nn::Linear qkv((head / "attention.in_proj_weight").matrix(3 * width, width),
                       (head / "attention.in_proj_bias").vector(3 * width));
  const nn::QueryPooling attend{qkv.part({0, width}),
                                qkv.part({width, width}),
                                qkv.part({2 * width, width}),
                                {head / "attention.out_proj", width, width},
                                settings.heads};
  const nn::Norm norm(head / "layernorm", width, settings.epsilon);
  const nn::Linear up(head / "mlp.fc1", width);
  const nn::Mlp mlp{up, settings.activation, {head / "mlp.fc2", width, up.outputs()}};
  return {width, [=, &tower](Value hidden, Pieces pieces) {
            const Value x =
                attend(hidden.graph->constant(probe), hidden, hidden, tower.patches.grids(pieces));
            return x + mlp(norm(x));
          }};
}

nn::VitNames google_vit_names(const nn::Binder& tower) {
  nn::VitNames names{.patches = "embeddings.patch_embeddings.projection",
                     .class_tokens = "embeddings.cls_token",
                     .positions = "embeddings.position_embeddings",
                     .layers = "encoder.layer",
                     .post_norm = "layernorm",
                     .block = {.norm1 = "layernorm_before",
                               .q = "attention.attention.query",
                               .k = "attention.attention.key",
                               .v = "attention.attention.value",
                               .out = "attention.output.dense",
                               .norm2 = "layernorm_after",
                               .up = "intermediate.dense",
                               .down = "output.dense"}};
  if ((tower / "layers.0.attention.q_proj").has_weight()) {
    names.layers = "layers";
    names.block.up = "mlp.fc1";
    names.block.down = "mlp.fc2";
  }
  if ((tower / names.layers / "0.attention.q_proj").has_weight()) {
    names.block.q = "attention.q_proj";
    names.block.k = "attention.k_proj";
    names.block.v = "attention.v_proj";
    names.block.out = "attention.o_proj";
  }
  return names;
}

nn::Vit bind_dinov2_tower(const Source& source, const nn::Binder& tower) {
  nn::VitSettings defaults{
      {.width = 768, .heads = 12, .depth = 12, .layer_scale = true}, 224, 14, kImageNetStatistics};
  defaults.class_tokens = 1;
  defaults.resampling = nn::Resampling::kCubic;
  if (!source.tower.flag("qkv_bias", true)) defaults.attention_bias = Bias::kIfPresent;
  nn::VitSettings settings = read_vit(source, defaults);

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
  return {tower, settings, names};
}

}  // namespace percepta::families
