#include "ggml_device/attention.h"

#include "ggml_device/masks.h"
#include "ggml_device/product.h"

namespace percepta::ggml_device {
namespace {

/// The axes of an operand, once a row is all the heads of one position.
enum Axis { kWidth, kHeads, kPositions, kBatch };
constexpr int kAxesOfARow = 2;

/// Whether the node gives its source's values again, in another type or order in memory.
bool is_plain_copy(const Tensor& node) {
  const std::string_view op = op_of(node);
  const bool is_cast = op == "CPY" && node.sources[1] == &node;
  return (is_cast || op == "CONT") && node.shape == node.sources[0]->shape &&
         Strided(*node.sources[0]).has_floats();
}

bool multiplies_activations(const Tensor& node) {
  return is_plain_multiplication(node) && !is_product(node);
}

}  // namespace

Strided Attentions::Attention::heads_of(Operand operand, const Tensor& tensor) const {
  const bool is_transposed = operand == kValues && scores != nullptr;
  const Strided by_head = is_transposed ? Strided(tensor).with_swapped(0, 1) : Strided(tensor);
  return by_head.with_swapped(kHeads, kPositions);
}

bool Attentions::Attention::has_plain_shapes() const {
  const Strided q = heads_of(kQueries, *operands[kQueries]);
  const Strided k = heads_of(kKeys, *operands[kKeys]);
  const Strided v = heads_of(kValues, *operands[kValues]);
  const std::optional<cpu::Matrix> output = Strided(*last).as_matrix(kAxesOfARow);
  const bool has_one_mask =
      mask == nullptr ||
      (Strided(*mask).has_floats() && mask->shape[0] == k.shape[kPositions] &&
       mask->shape[1] >= q.shape[kPositions] && mask->shape[2] == 1 && mask->shape[3] == 1);
  return q.has_floats() && k.has_floats() && v.has_floats() && k.shape == v.shape &&
         q.shape[kBatch] == k.shape[kBatch] && k.shape[kPositions] > 0 && output &&
         output->stride == output->columns && has_one_mask && op.scale > 0 && op.soft_cap >= 0;
}

std::optional<Attentions::Attention> Attentions::match_one_op(const Tensor& node) {
  enum Parameter { kScale, kSoftCap = 2, kPrecision };
  if (op_of(node) != "FLASH_ATTN_EXT" || !uses_only(node, 4, {kScale, kSoftCap, kPrecision}))
    return std::nullopt;
  return Attention{
      .last = &node,
      .operands = {node.sources[0], node.sources[1], node.sources[2]},
      .mask = node.sources[3],
      .op = {.scale = float_parameter(node, kScale), .soft_cap = float_parameter(node, kSoftCap)}};
}

std::optional<Attentions::Attention> Attentions::match_products(const Tensor& node) const {
  if (!multiplies_activations(node)) return std::nullopt;
  const Tensor* softmax = split_.only_user_of(node);
  if (op_of(*node.sources[1]) == "SOFT_MAX") softmax = node.sources[1];
  if (softmax == nullptr || op_of(*softmax) != "SOFT_MAX" || !uses_only(*softmax, 2, {0}))
    return std::nullopt;
  const Tensor* const scores = softmax->sources[0];
  const Tensor* const last = split_.only_user_of(*softmax);
  if (last == nullptr || split_.is_ready(*scores) || split_.only_user_of(*scores) != softmax ||
      !multiplies_activations(*scores) || !multiplies_activations(*last) ||
      last->sources[1] != softmax)
    return std::nullopt;
  return Attention{.scores = scores,
                   .softmax = softmax,
                   .last = last,
                   .operands = {scores->sources[1], scores->sources[0], last->sources[0]},
                   .mask = softmax->sources[1],
                   .op = {.scale = float_parameter(*softmax, 0)}};
}

/// Returns null if the mask has not been computed yet, or cannot be told in segments.
graph::Segments Attentions::segments_of(const Attention& attention) {
  const Strided q = attention.heads_of(kQueries, *attention.operands[kQueries]);
  const int64_t queries = q.shape[kPositions];
  const int64_t keys = attention.heads_of(kKeys, *attention.operands[kKeys]).shape[kPositions];
  std::optional<std::vector<graph::Segment>> of_one =
      std::vector{graph::Segment{{0, queries}, {0, keys}}};
  if (const Tensor* const mask = attention.mask) {
    if (!split_.is_ready(*mask)) return nullptr;
    const auto [known, is_new] = masks_.try_emplace({mask, queries});
    engine_.team().flush();
    if (is_new) known->second = segments_of_mask(*mask, queries, engine_.context().threads);
    of_one = known->second;
  }
  if (!of_one) return nullptr;
  auto segments = std::make_shared<std::vector<graph::Segment>>();
  for (int64_t member = 0; member < q.shape[kBatch]; ++member) {
    for (graph::Segment segment : *of_one) {
      segment.queries.begin += member * queries;
      segment.keys.begin += member * keys;
      segments->push_back(segment);
    }
  }
  return segments;
}

bool Attentions::begin_at(const Tensor& node) {
  const Tensor* const reader = is_plain_copy(node) ? split_.only_user_of(node) : &node;
  if (reader == nullptr) return false;
  std::optional<Attention> attention = match_one_op(*reader);
  if (!attention) attention = match_products(*reader);
  if (!attention || !attention->has_plain_shapes()) return false;
  attention->op.heads = static_cast<int>(attention->operands[kQueries]->shape[2]);
  attention->op.segments = segments_of(*attention);
  if (attention->op.segments != nullptr) begun_ = std::move(attention);
  return begun_.has_value();
}

bool Attentions::run(const Tensor& node) {
  if (!begun_ && !begin_at(node)) return false;
  Attention& attention = begun_.value();
  if (&node != attention.last) return take_node(node, attention);
  finish(attention);
  begun_.reset();
  return true;
}

bool Attentions::take_node(const Tensor& node, Attention& attention) {
  if (&node == attention.scores) {
    for (const Operand operand : {kQueries, kKeys}) {
      if (!attention.staged[operand]) stage(attention, operand, *attention.operands[operand]);
    }
    return true;
  }
  for (const Operand operand : {kQueries, kKeys, kValues}) {
    if (&node == attention.operands[operand] && is_plain_copy(node) &&
        split_.only_user_of(node) != nullptr) {
      stage(attention, operand, *node.sources[0]);
      return true;
    }
  }
  return &node == attention.softmax;
}

void Attentions::stage(Attention& attention, Operand operand, const Tensor& tensor) {
  engine_.team().flush();
  attention.staged[operand] =
      engine_.staged_heads()[operand].copy(attention.heads_of(operand, tensor), kAxesOfARow,
                                           engine_.context().stored, engine_.context());
}

void Attentions::finish(Attention& attention) {
  const cpu::Context& context = engine_.context();
  engine_.team().flush();
  std::array<cpu::Matrix, 3> inputs;
  for (const Operand operand : {kQueries, kKeys, kValues}) {
    const Tensor& tensor = *attention.operands[operand];
    std::optional<cpu::Matrix>& staged = attention.staged[operand];
    if (!staged && context.stored == cpu::Type::kF32)
      staged = attention.heads_of(operand, tensor).as_matrix(kAxesOfARow);
    if (!staged) stage(attention, operand, tensor);
    inputs[operand] = staged.value();
  }
  const int64_t rows = inputs[kQueries].rows;
  const int64_t columns = inputs[kQueries].columns;
  const auto step = cpu::make_step(attention.op, {.rows = rows, .columns = columns}, context);
  const Strided result(*attention.last);
  if (attention.scores == nullptr)
    return engine_.run(*step, inputs, result.as_matrix(kAxesOfARow).value());

  // The second product's result is [batch, heads, positions, head width].
  const cpu::Matrix by_position =
      engine_.staged_heads()[kResult].matrix(cpu::Type::kF32, rows, columns, context);
  engine_.run(*step, inputs, by_position);
  Strided by_head = result;
  by_head.data = by_position.first.data;
  by_head.strides[1] = columns * int64_t{sizeof(float)};
  by_head.strides[2] = result.shape[0] * int64_t{sizeof(float)};
  copy_to_matrix(by_head, 1, result.as_matrix().value(), context.threads);
}

}  // namespace percepta::ggml_device
