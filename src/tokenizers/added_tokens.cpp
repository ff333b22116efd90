#include "tokenizers/added_tokens.h"

#include <algorithm>
#include <utility>

namespace percepta::tokenizers {

void AddedTokens::add(const std::string& token, int32_t id) {
  if (token.empty()) return;
  tokens_.emplace(token, id);
  first_bytes_.set(static_cast<unsigned char>(token.front()));
}

const AddedTokens::Tokens::value_type* AddedTokens::longest_at_start_of(
    std::string_view text) const {
  if (!first_bytes_[static_cast<unsigned char>(text.front())]) return nullptr;
  // A token that starts the text also starts every token that is sorted between the two.
  while (true) {
    const auto after = tokens_.upper_bound(text);
    if (after == tokens_.begin()) return nullptr;
    const Tokens::value_type& before = *std::prev(after);
    if (text.starts_with(before.first)) return &before;
    text = {text.begin(), std::ranges::mismatch(text, before.first).in1};
  }
}

std::vector<int32_t> AddedTokens::encode(std::string_view text, const Encode& between) const {
  std::vector<int32_t> ids;
  const auto encode_first = [&](size_t count) {
    if (count > 0) std::ranges::copy(between(text.substr(0, count)), std::back_inserter(ids));
  };
  for (size_t at = 0; at < text.size();) {
    const auto* const found = longest_at_start_of(text.substr(at));
    if (found == nullptr) {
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
