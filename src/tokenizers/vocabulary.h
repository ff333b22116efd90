// The subword models, which cut normalized text into tokens.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizers/bpe_file.h"

namespace percepta::tokenizers {

/// What SentencePiece writes for a space.
inline constexpr std::string_view kSpaceMark = "▁";

class Vocabulary {
 public:
  virtual ~Vocabulary() = default;
  virtual std::optional<int32_t> find(std::string_view token) const = 0;
  virtual std::vector<int32_t> encode(std::string_view text) const = 0;
  /// The token that Hugging Face's tokenizers make of a space at the end of `text`, if they do
  /// and `encode` does not.
  virtual std::optional<int32_t> last_space_of(std::string_view /*text*/) const { return {}; }
};

/// From the bytes of a `.model` file.
std::unique_ptr<Vocabulary> read_sentencepiece(std::string_view bytes, const std::string& file);

/// From the whole of a tokenizer.json whose model is Unigram.
std::unique_ptr<Vocabulary> make_unigram(const nlohmann::json& tokenizer, const std::string& file);

enum class Alphabet {
  kBytes,       ///< CLIP's: the text is one word, whose last byte is marked as its end.
  kCharacters,  ///< Gemma's: an unknown character falls back to its bytes.
};

std::unique_ptr<Vocabulary> make_bpe(BpeFile listed, Alphabet alphabet, const std::string& file);

}  // namespace percepta::tokenizers
