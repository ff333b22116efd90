#include "tokenizers/unicode.h"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/regex.h>

#include "base/error.h"

namespace percepta::tokenizers {
namespace {

using icu::UnicodeString;

UnicodeString wide(std::string_view text) {
  return UnicodeString::fromUTF8({text.data(), static_cast<int32_t>(text.size())});
}

std::string narrow(const UnicodeString& text) {
  std::string bytes;
  text.toUTF8String(bytes);
  return bytes;
}

void require_success(UErrorCode status) {
  if (status > U_ZERO_ERROR) fail(Fault::kInternal, "ICU has failed: {}", u_errorName(status));
}

}  // namespace

bool is_utf8(std::string_view bytes) { return narrow(wide(bytes)) == bytes; }

std::vector<std::string_view> characters_of(std::string_view text) {
  std::vector<std::string_view> characters;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    U8_FWD_1_UNSAFE(text, end);
    characters.push_back(text.substr(begin, end - begin));
  }
  return characters;
}

std::string utf8_of(char32_t code_point) {
  return narrow(UnicodeString(static_cast<UChar32>(code_point)));
}

std::string to_nfc(std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* const nfc = icu::Normalizer2::getNFCInstance(status);
  require_success(status);
  const UnicodeString composed = nfc->normalize(wide(text), status);
  require_success(status);
  return narrow(composed);
}

std::string to_lower(std::string_view text) {
  return narrow(wide(text).toLower(icu::Locale::getRoot()));
}

std::string to_lower_each(std::string_view text) { return to_lower(replace_all(text, "Σ", "σ")); }

std::vector<std::string> find_all(std::string_view pattern, std::string_view text) {
  UErrorCode status = U_ZERO_ERROR;
  const UnicodeString subject = wide(text);
  icu::RegexMatcher matcher(wide(pattern), subject, 0, status);
  std::vector<std::string> matches;
  while (matcher.find(status) != 0) matches.push_back(narrow(matcher.group(status)));
  require_success(status);
  return matches;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

}  // namespace percepta::tokenizers
