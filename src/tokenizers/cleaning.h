#pragma once

#include <string>
#include <string_view>

namespace percepta::tokenizers {

/// Cleans UTF-8 as CLIP's authors did with ftfy before training, and as transformers does not.
/// Quotes are straightened, ligatures and letters of odd widths become plain, control characters
/// go, and HTML's commonest entities are decoded. Text in a wrong encoding is not repaired.
std::string cleaned_for_clip(std::string_view text);

}  // namespace percepta::tokenizers
