#include "families/registry.h"

#include <array>

// Listed here rather than self-registered, since a static link may drop what nothing refers to.
#define PERCEPTA_FAMILIES(FAMILY) \
  FAMILY(kClip, 1)                \
  FAMILY(kCogvlm, 1)              \
  FAMILY(kCohere2Vision, 2)       \
  FAMILY(kDeepseekOcr, 1)         \
  FAMILY(kDeepseekOcr2, 2)        \
  FAMILY(kDinov2, 1)              \
  FAMILY(kDinov2Registers, 2)     \
  FAMILY(kDinov3, 2)              \
  FAMILY(kExaone45, 2)            \
  FAMILY(kGemma3, 1)              \
  FAMILY(kGemma3n, 1)             \
  FAMILY(kGemma3nAudio, 2)        \
  FAMILY(kGemma4, 2)              \
  FAMILY(kGemma4Audio, 2)         \
  FAMILY(kGemma4Unified, 2)       \
  FAMILY(kGemma4UnifiedAudio, 2)  \
  FAMILY(kGlm4v, 1)               \
  FAMILY(kGlmAsr, 2)              \
  FAMILY(kGlmEdge, 1)             \
  FAMILY(kGranite4Vision, 2)      \
  FAMILY(kGraniteSpeech, 2)       \
  FAMILY(kGraniteVision, 1)       \
  FAMILY(kHunyuanVl, 2)           \
  FAMILY(kIdefics3, 1)            \
  FAMILY(kInternvl, 1)            \
  FAMILY(kJanusPro, 2)            \
  FAMILY(kKimiK25, 2)             \
  FAMILY(kLfm2Audio, 1)           \
  FAMILY(kLfm2Vl, 1)              \
  FAMILY(kLfm3Vl, 2)              \
  FAMILY(kLightonOcr, 2)          \
  FAMILY(kLlama4, 2)              \
  FAMILY(kLlava, 1)               \
  FAMILY(kLlavaNext, 1)           \
  FAMILY(kMinicpmV, 1)            \
  FAMILY(kMinicpmV46, 2)          \
  FAMILY(kMinimaxM3, 2)           \
  FAMILY(kMistral3, 1)            \
  FAMILY(kMllama, 1)              \
  FAMILY(kMobilevlm, 1)           \
  FAMILY(kMobilevlmV2, 1)         \
  FAMILY(kMusicFlamingo, 1)       \
  FAMILY(kNemotronV2Vl, 1)        \
  FAMILY(kOnyx, 1)                \
  FAMILY(kPaddleocrVl, 2)         \
  FAMILY(kParakeet, 2)            \
  FAMILY(kPixtral, 1)             \
  FAMILY(kQwen25OmniAudio, 2)     \
  FAMILY(kQwen25Vl, 1)            \
  FAMILY(kQwen2Audio, 1)          \
  FAMILY(kQwen2Vl, 1)             \
  FAMILY(kQwen3Asr, 2)            \
  FAMILY(kQwen3Vl, 1)             \
  FAMILY(kSiglip, 1)              \
  FAMILY(kSiglip2Naflex, 2)       \
  FAMILY(kStep3Vl, 2)             \
  FAMILY(kUltravox, 1)            \
  FAMILY(kVit, 1)                 \
  FAMILY(kVoxtral, 1)             \
  FAMILY(kVoxtralRealtime, 2)     \
  FAMILY(kWhisper, 1)             \
  FAMILY(kYiVl, 1)                \
  FAMILY(kYoutuVl, 1)

namespace percepta::families {

#define PERCEPTA_DECLARE(name, release) extern const Entry name;
PERCEPTA_FAMILIES(PERCEPTA_DECLARE)

Registry registry() {
#define PERCEPTA_REGISTER(name, release) Registered{&(name), release},
  static constexpr std::array kEntries{PERCEPTA_FAMILIES(PERCEPTA_REGISTER)};
  return kEntries;
}

}  // namespace percepta::families
