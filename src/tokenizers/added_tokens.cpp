#include "tokenizers/added_tokens.h"

#include <algorithm>
#include <utility>

namespace percepta::tokenizers {

void AddedTokens::add(const std::string& token, int32_t id) {
  if (token.empty()) return;
  auto& alike = tokens_[static_cast<unsigned char>(token.front())];
  const auto is_shorter = [&](const auto& other) { return other.first.size() < token.size(); };
  alike.emplace(std::ranges::find_if(alike, is_shorter), token, id);
}

std::vector<int32_t> AddedTokens::encode(std::string_view text, const Encode& between) const {
  std::vector<int32_t> ids;
  const auto encode_first = [&](size_t count) {
    if (count > 0) std::ranges::copy(between(text.substr(0, count)), std::back_inserter(ids));
  };
  for (size_t at = 0; at < text.size();) {
    const auto& alike = tokens_[static_cast<unsigned char>(text[at])];
    const auto found = std::ranges::find_if(
        alike, [&](const auto& token) { return text.substr(at).starts_with(token.first); });
    if (found == alike.end()) {
      ++at;
      continue;
    }
    encode_first(at);
    ids.push_back(found->second);
    text.remove_prefix(std::exchange(at, 0) + found->first.size());
  }
  encode_first(text.size());
  return ids;
}

}  // namespace percepta::tokenizers
