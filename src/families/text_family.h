// What a tower for text implements.
#pragma once

#include <map>

#include "families/family.h"
#include "tokenizers/tokenizer.h"

namespace percepta::families {

struct TextTraits {
  int context = 0;  ///< The most tokens of a text, with its markers.
  /// A picture's logit for a text is scale · cosine + bias. The scale is 0 if the model has none.
  double logit_scale = 0;
  double logit_bias = 0;
  int64_t table_parameters = 0;  ///< The tokens' embeddings, which stay in their file.
};

/// By their names, what a model's authors put before a text to say what it is for.
using Prompts = std::map<std::string, std::string, std::less<>>;
/// The name of a search's prompt. A model that has no such prompt needs none.
inline constexpr std::string_view kQueryPrompt = "query";

class TextFamily : public Family {
 public:
  static constexpr TowerKind kKind = TowerKind::kText;

  virtual TextTraits text_traits() const = 0;
  virtual Prompts prompts() const { return {}; }
  virtual tokenizers::Tokenized tokenize(std::string_view text) const = 0;
  /// Its `valid` tokens end with the one that is pooled.
  virtual Piece piece_of(const tokenizers::Tokenized& tokens) const = 0;

  std::vector<Piece> sample_pieces() const final { return {piece_of(tokenize(""))}; }
};

}  // namespace percepta::families
