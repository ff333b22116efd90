#include "tokenizers/cleaning.h"

#include <fmt/ranges.h>
#include <unicode/utf8.h>

#include <array>

#include "tokenizers/unicode.h"

namespace percepta::tokenizers {
namespace {

using Replacement = std::pair<std::string_view, std::string_view>;

/// The replacements are applied in this order, so an entity that was escaped twice is decoded too.
constexpr std::array<Replacement, 30> kReplacements{
    {{"&amp;", "&"}, {"&lt;", "<"},   {"&gt;", ">"},   {"&quot;", "\""}, {"&apos;", "'"},
     {"&#39;", "'"}, {"&#x27;", "'"}, {"&nbsp;", " "}, {"Ĳ", "IJ"},      {"ĳ", "ij"},
     {"ŉ", "'n"},    {"Ǳ", "DZ"},     {"ǲ", "Dz"},     {"ǳ", "dz"},      {"Ǆ", "DŽ"},
     {"ǅ", "Dž"},    {"ǆ", "dž"},     {"Ǉ", "LJ"},     {"ǈ", "Lj"},      {"ǉ", "lj"},
     {"Ǌ", "NJ"},    {"ǋ", "Nj"},     {"ǌ", "nj"},     {"ﬀ", "ff"},      {"ﬁ", "fi"},
     {"ﬂ", "fl"},    {"ﬃ", "ffi"},    {"ﬄ", "ffl"},    {"ﬅ", "ſt"},      {"ﬆ", "st"}}};

/// The usual forms of the half-width kana from U+FF61 on. The last two are combining marks.
constexpr std::u32string_view kKana =
    U"。「」、・ヲァィゥェォャュョッーアイウエオカキクケコサシスセソ"
    U"タチツテトナニヌネノハヒフヘホマミムメモヤユヨラリルレロワン\u3099\u309A";
/// What Windows means by the control codes from 0x80 on. It leaves five of them as they are.
constexpr std::u32string_view kOfWindows = U"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";

std::string plain_form_of(UChar32 code) {
  const auto is_in = [&](UChar32 first, UChar32 last) { return code >= first && code <= last; };
  if (is_in(0x80, 0x9F)) code = static_cast<UChar32>(kOfWindows[code - 0x80]);
  if (is_in(0xFF61, 0xFF9F)) return utf8_of(kKana[code - 0xFF61]);
  if (code == 0x02BC || is_in(0x2018, 0x201B)) return "'";
  if (is_in(0x201C, 0x201F)) return "\"";
  if (is_in(0xFF01, 0xFF5E)) return utf8_of(code - 0xFF01 + '!');
  const bool is_control = is_in(0, 8) || code == 0x0B || is_in(0x0E, 0x1F) || code == 0x7F ||
                          is_in(0x206A, 0x206F) || code == 0xFEFF || is_in(0xFFF9, 0xFFFC);
  return is_control ? "" : utf8_of(code);
}

void erase_punctuation(std::string& text) {
  constexpr std::string_view kPunctuation = R"(!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)";
  std::erase_if(text, [&](char c) { return kPunctuation.find(c) != std::string_view::npos; });
}

/// Python's `split` also takes four control characters for white space.
std::string with_single_spaces(std::string_view text) {
  return fmt::format("{}", fmt::join(find_all(R"([^\p{White_Space}\x1C-\x1F]+)", text), " "));
}

}  // namespace

std::string cleaned_for_clip(std::string_view text) {
  std::string replaced(text);
  for (const auto& [from, to] : kReplacements) replaced = replace_all(replaced, from, to);
  std::string cleaned;
  for (size_t next = 0; next < replaced.size();) {
    UChar32 code = 0;
    U8_NEXT_UNSAFE(replaced, next, code);
    cleaned += plain_form_of(code);
  }
  return cleaned;
}

std::string without_punctuation(std::string text) {
  erase_punctuation(text);
  return with_single_spaces(text);
}

std::string cleaned_for_open_clip(std::string_view text, bool is_for_siglip) {
  const std::string cleaned = to_nfc(cleaned_for_clip(text));
  return to_lower(is_for_siglip ? without_punctuation(replace_all(cleaned, "_", " ")) : cleaned);
}

std::string cleaned_for_immich(std::string_view text, bool is_for_siglip) {
  std::string cleaned = with_single_spaces(text);
  if (!is_for_siglip) return cleaned;
  erase_punctuation(cleaned);
  return to_lower(cleaned);
}

}  // namespace percepta::tokenizers
