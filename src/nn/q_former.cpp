#include "nn/q_former.h"

namespace percepta::nn {

QFormerLayer::Attention::Attention(const Binder& layer, const Name& module, int64_t width,
                                   int64_t memory_width) {
  const auto part = [&](const char* in_gguf, const char* in_checkpoint) {
    return layer / Name{module.gguf + '_' + in_gguf, module.checkpoint + '.' + in_checkpoint};
  };
  q = {part("q", "attention.query"), width, width};
  kv = Linear::stacked({{part("k", "attention.key"), width, memory_width},
                        {part("v", "attention.value"), width, memory_width}});
  out = {part("out", "output.dense"), width, width};
  norm = {part("norm", "output.LayerNorm"), width, kEpsilon};
}

QFormerLayer::QFormerLayer(const Binder& layer, int64_t width, int64_t memory_width, int heads)
    : heads_(heads),
      to_queries_(layer, {"self_attn", "attention"}, width, width),
      to_memory_(layer, {"cross_attn", "crossattention"}, width, memory_width),
      last_norm_(layer / Name{"ffn_norm", "output_query.LayerNorm"}, width, kEpsilon) {
  const Linear up(layer / Name{"ffn_up", "intermediate_query.dense"}, width);
  mlp_ = {
      up, Activation::kGelu, {layer / Name{"ffn_down", "output_query.dense"}, width, up.outputs()}};
}

Value QFormerLayer::attend(const Attention& step, Value queries, Value memory,
                           int64_t windows) const {
  const auto windows_of = [&](Value x) {
    return Grids(windows, {static_cast<int>(x.rows() / windows), 1});
  };
  const int64_t width = queries.columns();
  const Value q = step.q(queries);
  const Value kv = step.kv(memory);
  return step.norm(queries +
                   step.out(attention(q, slice(kv, 0, width), slice(kv, width, width), heads_,
                                      each_to_its_own(windows_of(queries), windows_of(memory)))));
}

Value QFormerLayer::operator()(Value queries, Value memory, int64_t windows) const {
  const Value x =
      attend(to_memory_, attend(to_queries_, queries, queries, windows), memory, windows);
  return last_norm_(x + mlp_(x));
}

}  // namespace percepta::nn
