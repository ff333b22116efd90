#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace percepta::tokenizers {

/// Tokens that are found in a text whole, before the subword model sees the rest.
class AddedTokens {
 public:
  using Encode = std::function<std::vector<int32_t>(std::string_view)>;

  void add(const std::string& token, int32_t id);
  /// The leftmost token wins, and there the longest. `between` encodes what they leave.
  std::vector<int32_t> encode(std::string_view text, const Encode& between) const;

 private:
  /// By their first byte, longest first.
  std::array<std::vector<std::pair<std::string, int32_t>>, 256> tokens_;
};

}  // namespace percepta::tokenizers
