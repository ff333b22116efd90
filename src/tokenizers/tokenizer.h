// Text to token ids, as a checkpoint's tokenizer in transformers gives them.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "formats/model.h"

namespace percepta::tokenizers {

enum class Scheme {
  kClip,     ///< Byte-level BPE on lower-case words, between a start and an end token.
  kSiglip,   ///< SentencePiece on lower case without punctuation, then an end token and padding.
  kGemma,    ///< Gemma's BPE, then an end token and padding. It heeds `do_lower_case`.
  kSiglip2,  ///< The same, always on lower case.
  kT5,  ///< Unigram from tokenizer.json, then an end token and padding. OpenCLIP's SigLIP has it.
  kEmbeddingGemma,  ///< Gemma's BPE on the text as it is, between a start and an end token.
};

/// The program whose cleaning a text gets before it is tokenized.
enum class Cleaning { kTransformers, kOpenClip, kImmich };

struct Tokenized {
  /// As the model takes them. Only SigLIP's are padded, since its tower attends to the padding.
  std::vector<int32_t> ids;
  int64_t end = 0;        ///< The index of the first end token.
  int64_t discarded = 0;  ///< Tokens that did not fit.
  /// False if the text is so long that its end was not tokenized, or counted as discarded.
  bool is_whole = true;
};

/// Safe from several threads.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;
  /// `context` is the most ids that the model takes.
  virtual Tokenized encode(std::string_view text, int context) const = 0;
};

/// Finds the checkpoint's files, which are read on first use. tokenizer_config.json must name one
/// of `schemes`, or else none, which means the first.
std::unique_ptr<Tokenizer> open_tokenizer(const formats::Model& model,
                                          const std::vector<Scheme>& schemes,
                                          Cleaning cleaning = Cleaning::kTransformers);

}  // namespace percepta::tokenizers
