#pragma once

#include <string>
#include <vector>

#include "nn/layers.h"

namespace percepta::nn {

/// What a block's parts are called. The defaults are GGUF's.
struct BlockNames {
  std::string norm1 = "ln1";
  std::string qkv = "attn_qkv";  ///< Used in place of the next three where the file has it.
  std::string q = "attn_q";
  std::string k = "attn_k";
  std::string v = "attn_v";  ///< Empty if it is the second half of `k`.
  std::string q_norm = "attn_q_norm";
  std::string k_norm = "attn_k_norm";
  std::string out = "attn_out";
  std::string scale1 = "ls1.weight";
  std::string norm2 = "ln2";
  std::string gate = "ffn_gate";  ///< Empty if it is the first half of `up`.
  std::string up = "ffn_up";
  std::string down = "ffn_down";
  std::string scale2 = "ls2.weight";
};

/// Of CLIP and SigLIP in transformers, which many checkpoints follow.
BlockNames clip_block_names();
/// Of its language models.
BlockNames llama_block_names(const char* up = "mlp.up_proj", const char* down = "mlp.down_proj");

/// A block's place among the tensors, with what both formats call its parts.
struct BlockBinder {
  Binder block;
  const BlockNames& in_checkpoint;
  const BlockNames& in_gguf;

  Binder operator/(std::string BlockNames::* part) const {
    return block / Name{in_gguf.*part, in_checkpoint.*part};
  }
};

/// A norm of q and k, before any rotation. All but the last are RMS norms.
enum class QkNorm { kNone, kEachHead, kAllHeads, kLayerNormOfEachHead };

/// Which of a file's channels of q and k belongs at place `i` of a head. The graph pairs place i
/// with place i + head_width / 2 for rotation.
using HeadOrder = int64_t (*)(int64_t i, int64_t head_width);
constexpr int64_t pairs_apart(int64_t i, int64_t /*head_width*/) { return i; }
constexpr int64_t pairs_adjacent(int64_t i, int64_t head_width) {
  return i % (head_width / 2) * 2 + i / (head_width / 2);
}

/// Only the first half of a head turns, and there a pair lies a quarter of a head apart.
constexpr int64_t first_half_turns(int64_t i, int64_t head_width) {
  const int64_t quarter = head_width / 4;
  return i / quarter % 2 * 2 * quarter + i / (2 * quarter) * quarter + i % quarter;
}

struct TransformerSettings {
  int width = 0;
  int heads = 0;
  int depth = 0;
  float epsilon = 1e-6F;
  Activation activation = Activation::kGelu;
  NormKind norm = NormKind::kLayer;
  bool gated = false;
  bool layer_scale = false;
  QkNorm qk_norm = QkNorm::kNone;
  Bias attention_bias = Bias::kRequired;  ///< Never of k: it cancels in the softmax.
  Bias mlp_bias = Bias::kRequired;
  HeadOrder head_order = pairs_apart;
  int key_heads = 0;       ///< Of keys and values, where they are grouped.
  int own_head_width = 0;  ///< Where the heads do not simply share the width.

  int head_width() const { return own_head_width > 0 ? own_head_width : width / heads; }
  int64_t query_width() const { return int64_t{heads} * head_width(); }
  int64_t key_width() const { return int64_t{key_heads > 0 ? key_heads : heads} * head_width(); }
};

/// Who attends to whom, and from where.
struct Sequence {
  graph::Segments segments;
  std::shared_ptr<const graph::Rotations> rotations;
};

struct SelfAttention {
  Linear qkv;
  Norm q_norm;
  Norm k_norm;
  Linear out;
  int heads = 0;
  int64_t key_width = 0;

  SelfAttention(const BlockBinder& block, const TransformerSettings& settings);

  /// q, k and v, from the result of `qkv`.
  std::array<Value, 3> split(Value projected) const;
  Value operator()(Value x, const Sequence& sequence) const;
};

Mlp bind_mlp(const BlockBinder& block, const TransformerSettings& settings);

/// The usual pre-norm block. A family that arranges the parts otherwise calls them itself.
struct Block {
  Norm norm1;
  SelfAttention attention;
  Norm norm2;
  Mlp mlp;

  Block(const BlockBinder& block, const TransformerSettings& settings);

  /// Folds a factor for each branch into its last layer.
  void scale_branches(const Weight& of_attention, const Weight& of_mlp);
  Value operator()(Value x, const Sequence& sequence) const;
};

struct Blocks : std::vector<Block> {
  Blocks() = default;
  /// The blocks are numbered from 0 below `layers`.
  Blocks(const Binder& layers, const TransformerSettings& settings, const BlockNames& in_checkpoint,
         const BlockNames& in_gguf = {});

  Value operator()(Value x, const Sequence& sequence) const;
};

}  // namespace percepta::nn
