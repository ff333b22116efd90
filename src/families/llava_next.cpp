// LLaVA-NeXT, or LLaVA-1.6 (Liu et al., 2024): LLaVA over an overview and tiles, with CLIP.
#include "families/common/any_resolution.h"

namespace percepta::families {

extern const Entry kLlavaNext = entry<AnyResolution>("llava-next", [](const Source& source) {
  return AnyResolution::matches(source) && LlavaTower::is_clip(source);
});

}  // namespace percepta::families
