// A tokenizer's files, in each of the forms in which transformers has saved them.
#pragma once

#include "tokenizers/added_tokens.h"
#include "tokenizers/tokenizer.h"
#include "tokenizers/vocabulary.h"

namespace percepta::tokenizers {

/// What the files hold.
struct Lexicon {
  std::unique_ptr<Vocabulary> vocabulary;
  AddedTokens added;             ///< Those that are looked for in the text as it is.
  AddedTokens added_normalized;  ///< Those that are looked for once it is normalized.
  int32_t start = 0;
  int32_t end = 0;
  int32_t padding = 0;
};

class TokenizerFiles {
 public:
  /// Fails if they are not there. `config` is tokenizer_config.json.
  TokenizerFiles(const formats::Model& model, formats::Settings config, Scheme scheme);

  Lexicon read() const;

 private:
  std::string contents_of(const File& file) const;
  void read_vocabulary(Lexicon& lexicon, std::vector<formats::Settings>& added) const;

  formats::Settings config_;
  Scheme scheme_;
  formats::MetadataLimit limit_;
  /// A SentencePiece model, tokenizer.json, or vocab.json.
  std::shared_ptr<const File> main_;
  std::shared_ptr<const File> merges_;  ///< Beside vocab.json.
  bool is_sentencepiece_ = false;
};

}  // namespace percepta::tokenizers
