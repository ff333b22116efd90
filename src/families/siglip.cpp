// SigLIP's image tower (Zhai et al., 2023). Pooled: a learned probe attends to every patch.
#include "families/common/plain_tower.h"
#include "families/common/tower_settings.h"
#include "nn/query_pooling.h"

namespace percepta::families {
namespace {

class Siglip : public PlainTower {
 public:
  explicit Siglip(const Source& source)
      : PlainTower(source, {source.weights / "vision_model", read_vit(source, siglip_defaults())},
                   Framing::stretched(224, Filter::kBicubic)) {
    if (!source.pools()) return;
    const nn::VitSettings& settings = tower().settings;
    const int64_t width = settings.width;
    const nn::Binder head = source.weights / "vision_model.head";
    probe_ = (head / "probe").vector(width);
    const nn::Linear qkv((head / "attention.in_proj_weight").matrix(3 * width, width),
                         (head / "attention.in_proj_bias").vector(3 * width));
    attention_ = {qkv.part({0, width}),
                  qkv.part({width, width}),
                  qkv.part({2 * width, width}),
                  {head / "attention.out_proj", width, width},
                  settings.heads};
    norm_ = {head / "layernorm", width, settings.epsilon};
    const nn::Linear up(head / "mlp.fc1", width);
    mlp_ = {up, settings.activation, {head / "mlp.fc2", width, up.outputs()}};
  }

 private:
  Value pool(Value hidden, Pieces pieces) const override {
    const Value x =
        attention_(hidden.graph->constant(probe_), hidden, hidden, tower().patches.grids(pieces));
    return x + mlp_(norm_(x));
  }

  Weight probe_;
  nn::QueryPooling attention_;
  nn::Norm norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kSiglip = entry<Siglip>("siglip", [](const Source& source) {
  return source.is_checkpoint("siglip") || source.is_checkpoint("siglip_vision_model");
});

}  // namespace percepta::families
