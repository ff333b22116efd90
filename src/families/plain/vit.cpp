// ViT (Dosovitskiy et al., 2020). Pooled: the class token, through the pooler if there is one.
#include "families/parts/plain_vit.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::vit {
namespace {

Pooling bind_head(const Source& source, const nn::Vit& tower) {
  const nn::Binder layer = tower_under(source, "vit") / "pooler.dense";
  if (!layer.has_weight()) return pool_class_token(source, tower);
  const nn::Linear pooler(layer, tower.settings.width);
  const Activation activation = read_activation(source.tower, "pooler_act", Activation::kTanh);
  return {pooler.outputs(), [=, &tower](Value hidden, Pieces pieces) {
            return activate(pooler(tower.class_rows(hidden, pieces)), activation);
          }};
}

PlainVitParts bind_vit(const Source& source) {
  nn::VitSettings defaults{
      {.width = 768, .heads = 12, .depth = 12, .epsilon = 1e-12F}, 224, 16, kHalfStatistics};
  defaults.class_tokens = 1;
  if (!source.tower.flag("qkv_bias", true)) defaults.attention_bias = Bias::kIfPresent;
  const nn::Binder tower = tower_under(source, "vit");
  return {{tower, read_vit(source, defaults), google_vit_names(tower)},
          Framing::stretched(224, Filter::kBilinear),
          bind_head};
}

}  // namespace

extern const Entry kEntry = entry<PlainVit<bind_vit>>(
    "vit", [](const Source& source) { return source.is_checkpoint("vit"); });

}  // namespace percepta::families::vit
