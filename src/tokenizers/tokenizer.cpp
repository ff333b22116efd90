#include "tokenizers/tokenizer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "tokenizers/cleaning.h"
#include "tokenizers/files.h"
#include "tokenizers/unicode.h"

namespace percepta::tokenizers {
namespace {

using Ids = std::vector<int32_t>;

constexpr size_t kMostBytes = size_t{1} << 20;
constexpr size_t kBytesTriedPerToken = 32;

/// At most `bytes` of the text, up to the end of a character.
std::string_view start_of(std::string_view text, size_t bytes) {
  while (bytes < text.size() && (text[bytes] & 0xC0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

/// About the last `bytes` of the text, from the start of a character.
std::string_view end_of(std::string_view text, size_t bytes) {
  return text.substr(start_of(text, text.size() - std::min(bytes, text.size())).size());
}

/// In the order of `Scheme`.
constexpr std::array<std::string_view, 6> kClassNames{"CLIPTokenizer",  "SiglipTokenizer",
                                                      "GemmaTokenizer", "Siglip2Tokenizer",
                                                      "T5Tokenizer",    "GemmaTokenizer"};

Scheme scheme_of(const formats::Settings& config, const std::vector<Scheme>& schemes) {
  constexpr std::string_view kKey = "tokenizer_class";
  if (!config.has(kKey)) return schemes.front();
  std::vector<std::string_view> names;
  for (const Scheme scheme : schemes) {
    if (!config.text(kKey).starts_with(
            names.emplace_back(kClassNames.at(static_cast<int>(scheme)))))
      continue;
    // transformers does not believe a SigLIP 2 model that names Gemma's.
    return scheme == Scheme::kGemma && schemes.front() == Scheme::kSiglip2 ? schemes.front()
                                                                           : scheme;
  }
  config.reject(kKey, fmt::format("only {} is implemented", fmt::join(names, " or ")));
}

Ids encode_clip_words(const Vocabulary& vocabulary, std::string_view text) {
  Ids ids;
  for (const std::string& word :
       find_all(R"('(?:s|t|re|ve|m|ll|d)|\p{L}+|\p{N}|[^\p{White_Space}\p{L}\p{N}]+)", text))
    std::ranges::copy(vocabulary.encode(word), std::back_inserter(ids));
  return ids;
}

/// The text is joined to a prefix, whose tokens are then dropped, so that SentencePiece adds no
/// space of its own after an added token.
Ids encode_siglip_words(const Vocabulary& vocabulary, std::string text) {
  constexpr std::string_view kPrefix = "<unk>";
  Ids ids = vocabulary.encode(std::string(kPrefix) + without_punctuation(std::move(text)));
  const auto of_prefix = std::ssize(vocabulary.encode(kPrefix));
  if (of_prefix <= std::ssize(ids)) ids.erase(ids.begin(), ids.begin() + of_prefix);
  return ids;
}

class CheckpointTokenizer final : public Tokenizer {
 public:
  CheckpointTokenizer(const formats::Model& model, const formats::Settings& config, Scheme scheme,
                      Cleaning cleaning)
      : scheme_(scheme),
        cleaning_(cleaning),
        lowers_(config.flag("do_lower_case", true)),
        files_(model, config, scheme) {}

  Tokenized encode(std::string_view text, int context) const override {
    if (text.size() > kMostBytes) {
      fail(Fault::kInput, "it has over {} bytes, and this model reads only {} tokens; shorten it",
           kMostBytes, context);
    }
    if (!is_utf8(text)) fail(Fault::kInput, "it is not UTF-8; convert it");
    const Lexicon& known = lexicon();
    // A cut changes only the tokens beside it, so twice the context leaves the context exact.
    std::string start(start_of(text, kBytesTriedPerToken * context));
    std::string_view rest = text.substr(start.size());
    Ids ids = encode_cleaned(known, start);
    while (!rest.empty() && std::ssize(ids) < 2 * context) {
      extend(known, start, rest, 2 * context);
      ids = encode_cleaned(known, start);
    }
    const bool is_padded = scheme_ != Scheme::kClip && scheme_ != Scheme::kEmbeddingGemma;
    if (!is_padded) ids.insert(ids.begin(), known.start);
    const int64_t discarded = std::max<int64_t>(0, std::ssize(ids) - (context - 1));
    ids.resize(ids.size() - discarded);
    if (scheme_ != Scheme::kSiglip || ids.empty() || ids.back() != known.end)
      ids.push_back(known.end);
    const int64_t end = std::ranges::find(ids, known.end) - ids.begin();
    if (is_padded) ids.resize(context, known.padding);
    return {std::move(ids), end, discarded, rest.empty()};
  }

 private:
  const Lexicon& lexicon() const {
    const std::scoped_lock lock(mutex_);
    if (!lexicon_) lexicon_ = files_.read();
    return *lexicon_;
  }

  /// Moves blocks from `rest` to `start` until they have added about so many `tokens`. A block that
  /// changes no token is dropped, such as the middle of a run of blanks or of unknown letters.
  /// SentencePiece and ICU's normalization would take quadratic time on a long run.
  void extend(const Lexicon& known, std::string& start, std::string_view& rest,
              int64_t tokens) const {
    constexpr size_t kBlockBytes = 512;
    constexpr size_t kNeighbourBytes = 64;
    while (!rest.empty() && tokens > 0) {
      const std::string_view block = start_of(rest, kBlockBytes);
      rest.remove_prefix(block.size());
      // The letters at the ends show a space that separates two distant words.
      const auto encode_between_neighbours = [&](std::string_view middle) {
        return encode_cleaned(known, fmt::format("a{}{}{}a", end_of(start, kNeighbourBytes), middle,
                                                 start_of(rest, kNeighbourBytes)));
      };
      const Ids with_block = encode_between_neighbours(block);
      const Ids without_block = encode_between_neighbours("");
      if (with_block == without_block && !rest.empty()) continue;
      start += block;
      tokens -= std::max<int64_t>(0, std::ssize(with_block) - std::ssize(without_block));
    }
  }

  std::string normalized(std::string_view text) const {
    switch (scheme_) {
      case Scheme::kClip:
        return to_lower_each(to_nfc(text));
      case Scheme::kSiglip:
        return lowers_ ? to_lower(text) : std::string(text);
      case Scheme::kSiglip2:
        return to_lower_each(text);
      case Scheme::kT5:
      case Scheme::kEmbeddingGemma:
        return std::string(text);
      case Scheme::kGemma:
        break;
    }
    // SigLIP 2 was trained on lower case, though transformers' Gemma tokenizer keeps capitals.
    return lowers_ ? to_lower_each(text) : std::string(text);
  }

  Ids encode_text(const Lexicon& known, std::string_view text) const {
    const Vocabulary& vocabulary = *known.vocabulary;
    return known.added.encode(text, [&](std::string_view part) {
      return known.added_normalized.encode(normalized(part), [&](std::string_view rest) {
        if (scheme_ == Scheme::kClip) return encode_clip_words(vocabulary, rest);
        if (scheme_ == Scheme::kSiglip) return encode_siglip_words(vocabulary, std::string(rest));
        return vocabulary.encode(rest);
      });
    });
  }

  Ids encode_cleaned(const Lexicon& known, std::string_view text) const {
    const bool is_clip = scheme_ == Scheme::kClip;
    if (cleaning_ == Cleaning::kOpenClip)
      return encode_text(known, cleaned_for_open_clip(text, !is_clip));
    if (cleaning_ == Cleaning::kImmich) {
      // Only this cleaning can leave a space at the end, as it does of "why ?".
      const std::string cleaned = cleaned_for_immich(text, !is_clip);
      Ids ids = encode_text(known, cleaned);
      if (const auto space = known.vocabulary->last_space_of(cleaned)) ids.push_back(*space);
      return ids;
    }
    if (is_clip) return encode_text(known, cleaned_for_clip(text));
    if (scheme_ != Scheme::kSiglip) return encode_text(known, text);
    // SigLIP's own tokenizer puts a space before the first word.
    return encode_text(known, std::string(kSpaceMark) + replace_all(text, kSpaceMark, " "));
  }

  Scheme scheme_;
  Cleaning cleaning_;
  bool lowers_;  ///< CLIP's and SigLIP 2's own tokenizers do so regardless.
  TokenizerFiles files_;
  mutable std::mutex mutex_;
  mutable std::optional<Lexicon> lexicon_;
};

}  // namespace

std::unique_ptr<Tokenizer> open_tokenizer(const formats::Model& model,
                                          const std::vector<Scheme>& schemes, Cleaning cleaning) {
  const formats::Settings config = model.companion("tokenizer_config.json");
  return std::make_unique<CheckpointTokenizer>(model, config, scheme_of(config, schemes), cleaning);
}

}  // namespace percepta::tokenizers
