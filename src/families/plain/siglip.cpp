// SigLIP's image tower (Zhai et al., 2023). Pooled: a learned probe attends to every patch.
#include "families/parts/plain_vit.h"
#include "families/parts/tower_settings.h"
#include "nn/query_pooling.h"

namespace percepta::families {
namespace {

Pooling bind_head(const Source& source, const nn::Vit& tower) {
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

PlainVitParts bind_siglip(const Source& source) {
  return {{source.weights / "vision_model", read_vit(source, siglip_defaults())},
          Framing::stretched(224, Filter::kBicubic),
          bind_head};
}

}  // namespace

extern const Entry kSiglip = entry<PlainVit<bind_siglip>>("siglip", [](const Source& source) {
  return source.is_checkpoint("siglip") || source.is_checkpoint("siglip_vision_model");
});

}  // namespace percepta::families
