// CLIP's image tower (Radford et al., 2021). Pooled: the class token, normed and projected into
// the space of the text; it is not scaled to unit length.
#include "families/parts/plain_vit.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::clip {
namespace {

Pooling bind_head(const Source& source, const nn::Vit& tower) {
  const int width = tower.settings.width;
  const nn::Norm norm(source.weights / "vision_model.post_layernorm", width,
                      tower.settings.epsilon);
  const nn::Binder layer = source.weights / "visual_projection";
  nn::Linear projection;
  // A tower that was saved by itself may have none.
  if (source.is_checkpoint("clip") || layer.has_weight())
    projection = {layer, width, Bias::kIfPresent};
  return {projection ? projection.outputs() : width, [=, &tower](Value hidden, Pieces pieces) {
            const Value first = norm(tower.class_rows(hidden, pieces));
            return projection ? projection(first) : first;
          }};
}

PlainVitParts bind_clip(const Source& source) {
  return {{source.weights / "vision_model", read_vit(source, clip_defaults())},
          Framing::cropped(224),
          bind_head};
}

}  // namespace

extern const Entry kEntry = entry<PlainVit<bind_clip>>("clip", [](const Source& source) {
  return source.is_checkpoint("clip") || source.is_checkpoint("clip_vision_model");
});

}  // namespace percepta::families::clip
