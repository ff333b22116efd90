#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace percepta::tokenizers {

/// Tokens that are found in a text whole, before the subword model sees the rest.
class AddedTokens {
 public:
  using Encode = std::function<std::vector<int32_t>(std::string_view)>;

  /// The bound on a token keeps the search linear in the text.
  static constexpr size_t kMostBytes = 256;

  void add(const std::string& token, int32_t id);
  /// The leftmost token wins, and there the longest. `between` encodes what they leave.
  std::vector<int32_t> encode(std::string_view text, const Encode& between) const;

 private:
  using Tokens = std::map<std::string, int32_t, std::less<>>;

  /// Returns null if no token starts the text.
  const Tokens::value_type* longest_at_start_of(std::string_view text) const;

  Tokens tokens_;
  std::bitset<256> first_bytes_;
};

}  // namespace percepta::tokenizers
