// DINOv2 (Oquab et al., 2023): a ViT with layer scales, whose positions stretch to any size.
// Pooled: the class token.
#include "families/parts/plain_vit.h"

namespace percepta::families::dinov2 {
namespace {

PlainVitParts bind_dinov2(const Source& source) {
  return {bind_dinov2_tower(source, tower_under(source, "dinov2")), Framing::cropped(224),
          pool_class_token};
}

}  // namespace

extern const Entry kEntry = entry<PlainVit<bind_dinov2>>(
    "dinov2", [](const Source& source) { return source.is_checkpoint("dinov2"); });

}  // namespace percepta::families::dinov2
