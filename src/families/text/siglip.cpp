// The text tower of SigLIP (Zhai et al., 2023) and SigLIP 2. It attends to its padding too. Pooled:
// the last token, through a linear layer.
#include "families/parts/text_tower.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::siglip_text {
namespace {

/// SigLIP 2's models of a fixed resolution have the type of the first SigLIP.
std::vector<tokenizers::Scheme> schemes_of(const Source& source) {
  using enum tokenizers::Scheme;
  if (source.is_checkpoint("siglip2")) return {kSiglip2, kGemma};
  if (source.tower.flag(kCleansAsOpenClip, false)) return {kGemma, kT5};
  return {kSiglip, kGemma, kSiglip2};
}

struct SiglipText : TextTower {
  explicit SiglipText(const Source& source)
      : TextTower(source, {.defaults = siglip_defaults(),
                           .default_context = 64,
                           .schemes = schemes_of(source),
                           .head = source.weights / "text_model.head"}) {}
};

}  // namespace

extern const Entry kEntry = entry<SiglipText>("siglip-text", [](const Source& source) {
  return source.is_checkpoint("siglip") || source.is_checkpoint("siglip2");
});

}  // namespace percepta::families::siglip_text
