// Pixtral (Mistral AI, 2024): a row for each patch.
#include "families/common/pixtral_pattern.h"

namespace percepta::families {
namespace {

class Pixtral : public PixtralPattern {
 public:
  explicit Pixtral(const Source& source) : PixtralPattern(source, 1) {}
};

}  // namespace

extern const Entry kPixtral = entry<Pixtral>(
    "pixtral", [](const Source& source) { return PixtralPattern::matches(source, false); });

}  // namespace percepta::families
