#include "families/parts/text_tower.h"

#include <cmath>

#include "families/parts/tower_settings.h"

namespace percepta::families {
namespace {

std::optional<double> scalar_in(const nn::Binder& tensor) {
  return tensor.exists() ? std::optional(tensor.vector(1)->values().front()) : std::nullopt;
}

tokenizers::Cleaning cleaning_of(const Settings& tower) {
  using enum tokenizers::Cleaning;
  if (tower.has(kCleansAsImmich)) return kImmich;
  return tower.flag(kCleansAsOpenClip, false) ? kOpenClip : kTransformers;
}

}  // namespace

TextTower::TextTower(const Source& source, const TextTowerParts& parts)
    : tokenizer_(
          tokenizers::open_tokenizer(source.model, parts.schemes, cleaning_of(source.tower))),
      settings_(read_transformer(source, parts.defaults)),
      is_causal_(parts.is_causal) {
  const int width = settings_.width;
  const int context = source.tower.integer("max_position_embeddings", 2, Settings::kMaxCount,
                                           parts.default_context);
  const nn::Binder tower = source.weights / "text_model";
  const nn::Binder table = tower / "embeddings.token_embedding.weight";
  tokens_ = table.matrix(table.axis(0), width);
  positions_ = (tower / "embeddings.position_embedding.weight").matrix(context, width);
  blocks_ = {tower / "encoder.layers", settings_, nn::clip_block_names()};
  final_norm_ = {tower / "final_layer_norm", width, settings_.epsilon};
  head_ = {parts.head, width, parts.head_bias};
  const std::optional<double> log_scale = scalar_in(source.weights / "logit_scale");
  text_traits_ = {.context = context,
                  .logit_scale = log_scale ? std::exp(*log_scale) : 0,
                  .logit_bias = scalar_in(source.weights / "logit_bias").value_or(0),
                  .table_parameters = tokens_->size()};
}

Piece TextTower::piece_of(const tokenizers::Tokenized& tokens) const {
  const int length = static_cast<int>(tokens.ids.size());
  return {.size = {length, 1}, .valid = is_causal_ ? tokens.end + 1 : length};
}

Value TextTower::forward(Graph& graph, Pieces pieces) const {
  const Grids lengths = nn::sizes_of(pieces);
  graph::Tokens ids{.table = tokens_};
  for (const Size length : lengths) ids.lengths.push_back(length.width);
  const Value x = graph.tokens(std::move(ids)) +
                  nn::look_up(graph.constant(positions_), lengths,
                              [](Size /*length*/, Point token) { return token.x; });
  return final_norm_(blocks_(x, {is_causal_ ? nn::each_to_its_past(lengths, text_traits_.context)
                                            : nn::each_alone(lengths)}));
}

std::optional<Pooling> TextTower::bind_pooling(const Source& /*source*/) const {
  return Pooling{head_.outputs(), [this](Value hidden, Pieces pieces) {
                   std::vector<int32_t> rows;
                   int64_t first = 0;
                   for (const Piece& piece : pieces) {
                     rows.push_back(static_cast<int32_t>(first + piece.valid - 1));
                     first += piece.size.width;
                   }
                   return head_(pick(hidden, rows));
                 }};
}

}  // namespace percepta::families
