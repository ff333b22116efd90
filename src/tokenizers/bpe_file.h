// What a file of byte-pair encoding lists. Gemma's has a million strings in 33 MB, so they are kept
// in one buffer, and no tree of JSON is built.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace percepta::tokenizers {

struct BpeFile {
  struct Token {
    uint32_t start;  ///< In `bytes`.
    uint32_t size;
    int32_t id;
  };
  /// The two halves lie one after the other.
  struct Merge {
    uint32_t start;
    uint32_t left_size;
    uint32_t size;
  };
  struct AddedToken {
    std::string content;
    int64_t id = -1;
    bool is_normalized = false;
  };

  std::string bytes;
  std::vector<Token> tokens;
  std::vector<Merge> merges;  ///< By their priority.
  std::vector<AddedToken> added_tokens;

  /// From a tokenizer.json.
  static BpeFile from_json(std::string_view text, const std::string& file);
  /// From a vocab.json and a merges.txt.
  static BpeFile from_lists(std::string_view vocabulary, std::string_view merges,
                            const std::string& file);

  std::string_view text_at(uint32_t start, uint32_t size) const {
    return std::string_view(bytes).substr(start, size);
  }
};

}  // namespace percepta::tokenizers
