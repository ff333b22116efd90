// Granite Vision 3.1 and 3.2 (IBM, 2025): LLaVA-NeXT's tiles through SigLIP, with several hidden
// states side by side as the features.
#include "families/vision/llava_next.h"

namespace percepta::families::granite_vision {

extern const Entry kEntry = entry<LlavaNext>("granite-vision", [](const Source& source) {
  return AnyResolution::is_used(source) && LlavaTower::is_siglip(source);
});

}  // namespace percepta::families::granite_vision
