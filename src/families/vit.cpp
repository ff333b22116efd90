// ViT (Dosovitskiy et al., 2020). Pooled: the class token, through the pooler if there is one.
#include "families/common/plain_tower.h"
#include "families/common/tower_settings.h"

namespace percepta::families {
namespace {

nn::Vit bind_tower(const Source& source) {
  nn::VitSettings defaults{
      {.width = 768, .heads = 12, .depth = 12, .epsilon = 1e-12F}, 224, 16, kHalfStatistics};
  defaults.class_tokens = 1;
  if (!source.tower.flag("qkv_bias", true)) defaults.attention_bias = Bias::kIfPresent;
  return {tower_under(source, "vit"), read_vit(source, defaults), google_vit_names()};
}

class Vit : public PlainTower {
 public:
  explicit Vit(const Source& source)
      : PlainTower(source, bind_tower(source), Framing::stretched(224, Filter::kBilinear)) {
    const nn::Binder pooler = tower_under(source, "vit") / "pooler.dense";
    if (!source.pools() || !pooler.has_weight()) return;
    pooler_ = {pooler, tower().settings.width};
    activation_ = read_activation(source.tower, "pooler_act", Activation::kTanh);
  }

 private:
  Value pool(Value hidden, Pieces pieces) const override {
    const Value first = tower().class_rows(hidden, pieces);
    return pooler_ ? activate(pooler_(first), activation_) : first;
  }
  int64_t pooled_width() const override {
    return pooler_ ? pooler_.outputs() : tower().settings.width;
  }

  nn::Linear pooler_;
  Activation activation_ = Activation::kTanh;
};

}  // namespace

extern const Entry kVit =
    entry<Vit>("vit", [](const Source& source) { return source.is_checkpoint("vit"); });

}  // namespace percepta::families
