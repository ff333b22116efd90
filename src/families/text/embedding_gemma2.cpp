// The text of EmbeddingGemma 2. Pooled: the mean of all its tokens, those of its prompt included.
#include "families/parts/embedding_gemma.h"
#include "families/text_family.h"

namespace percepta::families::embedding_gemma2_text {
namespace {

using embedding_gemma::kContext;

Prompts read_prompts(const Source& source) {
  const Settings settings = source.model.companion("config_sentence_transformers.json");
  // Without that file, a search still needs the prompt that the model was trained with.
  if (!settings.has("prompts"))
    return {{std::string(kQueryPrompt), "task: search result | query: "}};
  Prompts prompts;
  for (const std::string& name : settings.keys("prompts"))
    prompts[name] = settings.section("prompts").text(name);
  return prompts;
}

class EmbeddingGemma2Text : public TextFamily {
 public:
  explicit EmbeddingGemma2Text(const Source& source)
      : tokenizer_(tokenizers::open_tokenizer(source.model, {tokenizers::Scheme::kEmbeddingGemma})),
        prompts_(read_prompts(source)),
        encoder_(embedding_gemma::Encoder::bind(source)) {
    const nn::Binder table = embedding_gemma::token_table(source);
    tokens_ = table.matrix(table.axis(0), encoder_->width());
  }

  Traits traits() const override { return {encoder_->outputs()}; }
  TextTraits text_traits() const override {
    return {.context = kContext, .table_parameters = tokens_->size()};
  }
  Prompts prompts() const override { return prompts_; }
  tokenizers::Tokenized tokenize(std::string_view text) const override {
    return tokenizer_->encode(text, kContext);
  }
  Piece piece_of(const tokenizers::Tokenized& tokens) const override {
    return {.size = {static_cast<int>(tokens.ids.size()), 1}, .valid = std::ssize(tokens.ids)};
  }
  PieceRows rows_of(const Piece& piece) const override { return {piece.size}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids lengths = nn::sizes_of(pieces);
    graph::Tokens ids{.table = tokens_};
    for (const Size length : lengths) ids.lengths.push_back(length.width);
    return (*encoder_)(encoder_->scaled(graph.tokens(std::move(ids))), lengths);
  }

  std::optional<Pooling> bind_pooling(const Source& /*source*/) const override {
    const auto mean = [](Value rows, Pieces pieces) {
      return embedding_gemma::mean_of_each(rows, nn::sizes_of(pieces));
    };
    return Pooling{encoder_->outputs(), mean, embedding_gemma::shorter_widths(encoder_->outputs())};
  }

 private:
  std::unique_ptr<tokenizers::Tokenizer> tokenizer_;
  Prompts prompts_;
  std::shared_ptr<const embedding_gemma::Encoder> encoder_;
  Weight tokens_;
};

}  // namespace

extern const Entry kEntry = entry<EmbeddingGemma2Text>(
    "embedding-gemma2-text",
    [](const Source& source) { return source.is_checkpoint(embedding_gemma::kModelType); });

}  // namespace percepta::families::embedding_gemma2_text
