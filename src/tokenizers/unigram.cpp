// A Unigram model in a tokenizer.json was converted from SentencePiece's. Converting it back lets
// that library run it. The numbers below are those of the fields in sentencepiece_model.proto.
#include <openssl/evp.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/bytes.h"
#include "base/error.h"
#include "tokenizers/vocabulary.h"

namespace percepta::tokenizers {
namespace {

using nlohmann::json;

std::string nested_field(int number, std::string_view bytes) {
  std::string field(1, static_cast<char>(number << 3 | 2));
  size_t length = bytes.size();
  for (; length >= 0x80; length >>= 7U) field += static_cast<char>(length | 0x80U);
  return field.append(1, static_cast<char>(length)).append(bytes);
}

std::string piece_field(const std::string& text, float score, bool is_unknown) {
  constexpr char kScoreTag = 2 << 3 | 5;
  constexpr char kTypeTag = 3 << 3;
  std::string piece = nested_field(1, text) + kScoreTag;
  piece += as_chars(std::array{score});
  if (is_unknown) piece += {kTypeTag, 2};
  return nested_field(1, piece);
}

std::string from_base64(const std::string& text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  // Padding decodes to zeros, which only lengthen the table's last string.
  bytes.resize(std::max(size, 0));
  return bytes;
}

json steps_of(const json& normalizer) {
  if (normalizer.is_null()) return json::array();
  return normalizer.at("type") == "Sequence" ? normalizer.at("normalizers")
                                             : json::array({normalizer});
}

/// SentencePiece merges spaces by itself, which is all that a converted `Replace` does.
std::string normalizer_field(const json& normalizer, const std::string& file) {
  std::string table;
  for (const json& step : steps_of(normalizer)) {
    if (step.at("type") == "Precompiled") {
      table = from_base64(step.at("precompiled_charsmap"));
    } else if (step.at("type") != "Replace" && step.at("type") != "Strip") {
      fail(Fault::kModel,
           "{}: its normalizer is not SentencePiece's; use the model's own tokenizer", file);
    }
  }
  return nested_field(3, nested_field(2, table));
}

/// SentencePiece always drops a space at the end of a text. Older conversions to tokenizer.json
/// have no step that does so.
bool keeps_last_space(const json& tokenizer) {
  const auto is_strip = [](const json& step) { return step.at("type") == "Strip"; };
  return tokenizer.value("/pre_tokenizer/type"_json_pointer, "") == "Metaspace" &&
         std::ranges::none_of(steps_of(tokenizer.at("normalizer")), is_strip);
}

class Unigram final : public Vocabulary {
 public:
  Unigram(std::unique_ptr<Vocabulary> pieces, bool keeps_last_space)
      : pieces_(std::move(pieces)), keeps_last_space_(keeps_last_space) {}

  std::optional<int32_t> find(std::string_view token) const override {
    return pieces_->find(token);
  }
  std::vector<int32_t> encode(std::string_view text) const override {
    return pieces_->encode(text);
  }

  std::optional<int32_t> last_space_of(std::string_view text) const override {
    if (!keeps_last_space_) return std::nullopt;
    // Normalizing makes and removes spaces, so the test is whether a further letter starts a word.
    const std::vector<int32_t> word = encode("a");
    const std::vector<int32_t> ids = encode(fmt::format("a{}a", text));
    const bool ends_in_space =
        ids.size() > word.size() && std::equal(word.rbegin(), word.rend(), ids.rbegin());
    return ends_in_space ? find(kSpaceMark) : std::nullopt;
  }

 private:
  std::unique_ptr<Vocabulary> pieces_;
  bool keeps_last_space_;
};

}  // namespace

std::unique_ptr<Vocabulary> make_unigram(const json& tokenizer, const std::string& file) try {
  const json& model = tokenizer.at("model");
  if (model.value("byte_fallback", false))
    fail(Fault::kModel,
         "{}: Unigram's byte_fallback is not implemented; use the model's own tokenizer", file);
  const int64_t unknown = model.at("unk_id");
  std::string message;
  int64_t id = 0;
  for (const json& piece : model.at("vocab"))
    message += piece_field(piece.at(0), piece.at(1), id++ == unknown);
  if (const json& normalizer = tokenizer.at("normalizer"); !normalizer.is_null())
    message += normalizer_field(normalizer, file);
  return std::make_unique<Unigram>(read_sentencepiece(message, file), keeps_last_space(tokenizer));
} catch (const json::exception&) {
  fail(Fault::kModel, "{}: this is not a vocabulary for Unigram; download it again", file);
}

}  // namespace percepta::tokenizers
