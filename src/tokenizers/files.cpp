#include "tokenizers/files.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/impostor.h"

namespace percepta::tokenizers {
namespace {

using formats::Settings;
using nlohmann::json;

/// What a scheme calls the tokens of each role, unless its settings say otherwise.
struct SpecialTokens {
  const char* start;
  const char* end;
  const char* padding;
  const char* unknown;
};

SpecialTokens special_tokens_of(Scheme scheme) {
  if (scheme == Scheme::kClip)
    return {"<|startoftext|>", "<|endoftext|>", "<|endoftext|>", "<|endoftext|>"};
  if (scheme == Scheme::kSiglip) return {"</s>", "</s>", "</s>", "<unk>"};
  if (scheme == Scheme::kT5) return {"</s>", "</s>", "<pad>", "<unk>"};
  return {"<bos>", "<eos>", "<pad>", "<unk>"};
}

}  // namespace

TokenizerFiles::TokenizerFiles(const formats::Model& model, Settings config, Scheme scheme)
    : config_(std::move(config)), scheme_(scheme), limit_(model.metadata_limit()) {
  // Gemma's SentencePiece model is quicker to read than its tokenizer.json. EmbeddingGemma's has
  // tokens for tags of HTML, which its authors' own pipeline does not use.
  if (scheme != Scheme::kClip && scheme != Scheme::kT5 && scheme != Scheme::kEmbeddingGemma)
    main_ = model.companion_file(scheme == Scheme::kSiglip ? "spiece.model" : "tokenizer.model");
  is_sentencepiece_ = main_ != nullptr;
  if (!main_ && scheme != Scheme::kSiglip) main_ = model.companion_file("tokenizer.json");
  if (!main_ && scheme == Scheme::kClip) merges_ = model.companion_file("merges.txt");
  if (merges_) main_ = model.companion_file("vocab.json");
  if (main_) return;
  fail(Fault::kModel,
       "{}: there is no {} to tokenize text with; copy it and tokenizer_config.json from the "
       "model's repository",
       model.name(), scheme == Scheme::kSiglip ? "spiece.model" : "tokenizer.json");
}

std::string TokenizerFiles::contents_of(const File& file) const {
  formats::refuse_impostor(file);
  if (file.size() > limit_.bytes) limit_.refuse(file.path());
  std::string bytes(file.size(), '\0');
  file.read_at(0, std::ssize(bytes), bytes.data());
  return bytes;
}

void TokenizerFiles::read_vocabulary(Lexicon& lexicon, std::vector<Settings>& added) const {
  const std::string file = main_->path();
  if (is_sentencepiece_) {
    lexicon.vocabulary = read_sentencepiece(contents_of(*main_), file);
    return;
  }
  if (scheme_ == Scheme::kT5) {
    json whole = formats::parse_json(contents_of(*main_), file);
    lexicon.vocabulary = make_unigram(whole, file);
    for (json& token : whole["added_tokens"]) added.emplace_back(std::move(token), file);
    return;
  }
  BpeFile listed = merges_ ? BpeFile::from_lists(contents_of(*main_), contents_of(*merges_), file)
                           : BpeFile::from_json(contents_of(*main_), file);
  for (const auto& [content, id, is_normalized] : listed.added_tokens)
    added.emplace_back(json{{"content", content}, {"id", id}, {"normalized", is_normalized}}, file);
  const Alphabet alphabet = scheme_ == Scheme::kClip ? Alphabet::kBytes : Alphabet::kCharacters;
  lexicon.vocabulary = make_bpe(std::move(listed), alphabet, file);
}

Lexicon TokenizerFiles::read() const {
  constexpr std::string_view kAdded = "added_tokens_decoder";
  Lexicon lexicon;
  std::vector<Settings> added;
  for (const std::string& id :
       config_.has(kAdded) ? config_.keys(kAdded) : std::vector<std::string>()) {
    json token = json::parse(config_.section(kAdded).section(id).to_json());
    if (token.is_object()) token["id"] = json::parse(id, nullptr, false);
    added.emplace_back(std::move(token), main_->path().parent_path() / "tokenizer_config.json");
  }
  read_vocabulary(lexicon, added);

  std::map<std::string, int32_t> ids;
  for (const Settings& token : added) {
    const auto [entry, is_new] =
        ids.emplace(token.text("content"), token.integer("id", 0, 1 << 30));
    if (entry->first.size() > AddedTokens::kMostBytes) {
      fail(Fault::kModel, "{}: an added token has over {} bytes; use the model's own tokenizer",
           main_->path().string(), AddedTokens::kMostBytes);
    }
    AddedTokens& among = token.flag("normalized", false) ? lexicon.added_normalized : lexicon.added;
    if (is_new) among.add(entry->first, entry->second);
  }
  const auto special = [&](const std::string& key, const char* usual) {
    const std::string token =
        config_.text(config_.has(key + ".content") ? key + ".content" : key, usual);
    if (ids.contains(token)) return ids.at(token);
    const std::optional<int32_t> id = lexicon.vocabulary->find(token);
    if (!id) {
      fail(Fault::kModel, "{}: it lacks the {}, {}; copy the tokenizer from the model's repository",
           main_->path().string(), key, token);
    }
    lexicon.added.add(token, ids[token] = *id);
    return *id;
  };
  const SpecialTokens usual = special_tokens_of(scheme_);
  lexicon.start = special("bos_token", usual.start);
  lexicon.end = special("eos_token", usual.end);
  special("unk_token", usual.unknown);
  // Some of CLIP's pad with "!", which in a text is no padding.
  if (scheme_ != Scheme::kClip) lexicon.padding = special("pad_token", usual.padding);
  return lexicon;
}

}  // namespace percepta::tokenizers
