// CLIP's text tower (Radford et al., 2021). Pooled: the end token, projected into the space of the
// pictures.
#include "families/parts/text_tower.h"

namespace percepta::families::clip_text {
namespace {

struct ClipText : TextTower {
  explicit ClipText(const Source& source)
      : TextTower(source, {.defaults = {.width = 512,
                                        .heads = 8,
                                        .depth = 12,
                                        .epsilon = 1e-5F,
                                        .activation = Activation::kQuickGelu},
                           .default_context = 77,
                           .schemes = {tokenizers::Scheme::kClip},
                           .is_causal = true,
                           .head = source.weights / "text_projection",
                           .head_bias = Bias::kIfPresent}) {}
};

}  // namespace

extern const Entry kEntry =
    entry<ClipText>("clip-text", [](const Source& source) { return source.is_checkpoint("clip"); });

}  // namespace percepta::families::clip_text
