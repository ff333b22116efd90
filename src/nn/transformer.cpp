#include "nn/transformer.h"

#include "nn/weights.h"

namespace percepta::nn {
namespace {

Linear in_graphs_order(const Linear& qkv, const TransformerSettings& settings) {
  const auto source = [end = settings.query_width() + settings.key_width(),
                       head = settings.head_width(), order = settings.head_order](int64_t output) {
    return output >= end ? output : output - output % head + order(output % head, head);
  };
  const Weight& bias = qkv.affine.bias;
  return Linear(with_rows(qkv.affine.weight, source),
                bias != nullptr ? with_columns(bias, bias->columns, source) : nullptr);
}

Linear bind_qkv(const BlockBinder& block, const TransformerSettings& settings) {
  const auto part = [&](std::string BlockNames::* name, int64_t outputs, Bias bias) {
    return Linear(block / name, outputs, settings.width, bias);
  };
  const int64_t keys = settings.key_width();
  const Bias bias = settings.attention_bias;
  if ((block / &BlockNames::qkv).has_weight())
    return part(&BlockNames::qkv, settings.query_width() + 2 * keys, bias);
  const Linear q = part(&BlockNames::q, settings.query_width(), bias);
  if (!block.block.is_gguf() && block.in_checkpoint.v.empty())
    return Linear::stacked({q, part(&BlockNames::k, 2 * keys, bias)});
  return Linear::stacked(
      {q, part(&BlockNames::k, keys, Bias::kIfPresent), part(&BlockNames::v, keys, bias)});
}

Norm bind_qk_norm(const Binder& layer, const TransformerSettings& settings) {
  const int head = settings.head_width();
  const int length = settings.qk_norm == QkNorm::kAllHeads ? settings.width : head;
  const bool is_layer_norm = settings.qk_norm == QkNorm::kLayerNormOfEachHead;
  Norm norm(layer, length, settings.epsilon, is_layer_norm ? NormKind::kLayer : NormKind::kRms);
  if (settings.head_order == pairs_apart) return norm;
  for (Weight* vector : {&norm.op->gain, &norm.op->bias}) {
    if (*vector == nullptr) continue;
    *vector = with_columns(*vector, length, [head, order = settings.head_order](int64_t i) {
      return i - i % head + order(i % head, head);
    });
  }
  return norm;
}

int64_t length_of(const Norm& norm) { return norm.op ? norm.op->gain->columns : 0; }

}  // namespace

Mlp bind_mlp(const BlockBinder& block, const TransformerSettings& settings) {
  const int64_t width = settings.width;
  Binder up = block / &BlockNames::up;
  Binder down = block / &BlockNames::down;
  // Older converters exchanged the two names.
  if (up.is_gguf() && (up / "weight").axis(-1) != width && (down / "weight").axis(-1) == width) {
    std::swap(up, down);
  }
  const bool stacked = settings.gated && !up.is_gguf() && block.in_checkpoint.gate.empty();
  const int64_t inner = (down / "weight").axis(-1);
  Mlp mlp{Linear(up, stacked ? 2 * inner : inner, width, settings.mlp_bias), settings.activation,
          Linear(down, width, inner, settings.mlp_bias)};
  if (stacked) {
    mlp.gate = mlp.up.part({0, inner});
    mlp.up = mlp.up.part({inner, inner});
  } else if (settings.gated) {
    mlp.gate = Linear(block / &BlockNames::gate, inner, width, settings.mlp_bias);
  }
  return mlp;
}

BlockNames clip_block_names() {
  return {.norm1 = "layer_norm1",
          .q = "self_attn.q_proj",
          .k = "self_attn.k_proj",
          .v = "self_attn.v_proj",
          .out = "self_attn.out_proj",
          .norm2 = "layer_norm2",
          .up = "mlp.fc1",
          .down = "mlp.fc2"};
}

BlockNames llama_block_names(const char* up, const char* down) {
  BlockNames names = clip_block_names();
  names.norm1 = "input_layernorm";
  names.out = "self_attn.o_proj";
  names.norm2 = "post_attention_layernorm";
  names.gate = "mlp.gate_proj";
  names.up = up;
  names.down = down;
  return names;
}

SelfAttention::SelfAttention(const BlockBinder& block, const TransformerSettings& settings)
    : qkv(bind_qkv(block, settings)),
      out(block / &BlockNames::out, settings.width, settings.query_width(),
          settings.attention_bias),
      heads(settings.heads),
      key_width(settings.key_width()) {
  // Neighbouring tokens get much the same from attention, so their rounding errors add up.
  out.affine.needs_16_bits = true;
  if (settings.head_order != pairs_apart) qkv = in_graphs_order(qkv, settings);
  if (settings.qk_norm == QkNorm::kNone) return;
  q_norm = bind_qk_norm(block / &BlockNames::q_norm, settings);
  k_norm = bind_qk_norm(block / &BlockNames::k_norm, settings);
}

std::array<Value, 3> SelfAttention::split(Value projected) const {
  const int64_t width = projected.columns() - 2 * key_width;
  return {slice(projected, 0, width), slice(projected, width, key_width),
          slice(projected, width + key_width, key_width)};
}

Value SelfAttention::operator()(Value x, const Sequence& sequence) const {
  auto [q, k, v] = split(qkv(x));
  q = q_norm.of_parts(q, length_of(q_norm));
  k = k_norm.of_parts(k, length_of(k_norm));
  if (sequence.rotations) {
    q = rope(q, sequence.rotations);
    k = rope(k, sequence.rotations);
  }
  return out(graph::attention(q, k, v, heads, sequence.segments));
}

Block::Block(const BlockBinder& block, const TransformerSettings& settings)
    : norm1(block / &BlockNames::norm1, settings.width, settings.epsilon, settings.norm),
      attention(block, settings),
      norm2(block / &BlockNames::norm2, settings.width, settings.epsilon, settings.norm),
      mlp(bind_mlp(block, settings)) {
  if (!settings.layer_scale) return;
  const Weight first = (block / &BlockNames::scale1).vector(settings.width);
  scale_branches(first, (block / &BlockNames::scale2).vector(settings.width));
}

void Block::scale_branches(const Weight& of_attention, const Weight& of_mlp) {
  attention.out = attention.out.times(of_attention);
  mlp.down = mlp.down.times(of_mlp);
}

Value Block::operator()(Value x, const Sequence& sequence) const {
  x = x + attention(norm1(x), sequence);
  return x + mlp(norm2(x));
}

Blocks::Blocks(const Binder& layers, const TransformerSettings& settings,
               const BlockNames& in_checkpoint, const BlockNames& in_gguf) {
  for (int index = 0; index < settings.depth; ++index) {
    emplace_back(BlockBinder{layers / index, in_checkpoint, in_gguf}, settings);
  }
  if (empty()) return;
  // The first block's results are large beside the residual stream, and every later block amplifies
  // their errors.
  Block& first = front();
  for (Linear* layer : {&first.attention.qkv, &first.mlp.gate, &first.mlp.up, &first.mlp.down})
    layer->affine.needs_16_bits = true;
}

Value Blocks::operator()(Value x, const Sequence& sequence) const {
  for (const Block& block : *this) x = block(x, sequence);
  return x;
}

}  // namespace percepta::nn
