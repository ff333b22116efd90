// SigLIP's image tower (Zhai et al., 2023). Pooled: a learned probe attends to every patch.
#include "families/parts/plain_vit.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::siglip {
namespace {

PlainVitParts bind_siglip(const Source& source) {
  return {{source.weights / "vision_model", read_vit(source, siglip_defaults())},
          Framing::stretched(224, Filter::kBicubic),
          pool_by_probe};
}

}  // namespace

extern const Entry kEntry = entry<PlainVit<bind_siglip>>("siglip", [](const Source& source) {
  return source.is_checkpoint("siglip") || source.is_checkpoint("siglip_vision_model");
});

}  // namespace percepta::families::siglip
