// LLaVA-NeXT, or LLaVA-1.6 (Liu et al., 2024): LLaVA over an overview and tiles, with CLIP.
#include "families/vision/llava_next.h"

namespace percepta::families::llava_next {

extern const Entry kEntry = entry<LlavaNext>("llava-next", [](const Source& source) {
  return AnyResolution::is_used(source) && LlavaTower::is_clip(source);
});

}  // namespace percepta::families::llava_next
