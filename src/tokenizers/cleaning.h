#pragma once

#include <string>
#include <string_view>

namespace percepta::tokenizers {

/// Cleans UTF-8 as CLIP's authors did with ftfy before training, and as transformers does not.
/// Quotes are straightened, ligatures and letters of odd widths become plain, control characters
/// go, and HTML's commonest entities are decoded. Text in a wrong encoding is not repaired.
std::string cleaned_for_clip(std::string_view text);

/// Drops ASCII's punctuation, and leaves one space between words.
std::string without_punctuation(std::string text);

/// Cleans UTF-8 as for CLIP, and lowers it as Python does. For SigLIP, OpenCLIP also drops the
/// punctuation, and takes an underscore to separate words.
std::string cleaned_for_open_clip(std::string_view text, bool is_for_siglip);

/// Leaves one space between words. For SigLIP, Immich then drops ASCII's punctuation, which may
/// leave two spaces, and lowers the text.
std::string cleaned_for_immich(std::string_view text, bool is_for_siglip);

}  // namespace percepta::tokenizers
