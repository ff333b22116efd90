#include <sentencepiece_processor.h>

#include "base/error.h"
#include "tokenizers/vocabulary.h"

namespace percepta::tokenizers {
namespace {

class SentencePiece final : public Vocabulary {
 public:
  SentencePiece(std::string_view bytes, const std::string& file) {
    if (!processor_.LoadFromSerializedProto(bytes).ok())
      fail(Fault::kModel, "{}: this is not a SentencePiece model; download it again", file);
  }

  std::optional<int32_t> find(std::string_view token) const override {
    const int id = processor_.PieceToId(token);
    return processor_.IdToPiece(id) == token ? std::optional(id) : std::nullopt;
  }

  std::vector<int32_t> encode(std::string_view text) const override {
    std::vector<int32_t> ids;
    if (const auto status = processor_.Encode(text, &ids); !status.ok())
      fail(Fault::kInput, "SentencePiece cannot tokenize it: {}", status.ToString());
    return ids;
  }

 private:
  sentencepiece::SentencePieceProcessor processor_;
};

}  // namespace

std::unique_ptr<Vocabulary> read_sentencepiece(std::string_view bytes, const std::string& file) {
  return std::make_unique<SentencePiece>(bytes, file);
}

}  // namespace percepta::tokenizers
