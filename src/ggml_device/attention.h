#pragma once

#include <map>
#include <optional>

#include "ggml_device/engine.h"
#include "ggml_device/split.h"

namespace percepta::ggml_device {

/// Runs the attentions of one split. In ggml, attention is either one op, or two products with a
/// softmax between them. In both forms its keys and values may first be cast or transposed, and
/// ggml then reuses the memory that they came from. So each operand is copied when the node that
/// reads it comes up, and the kernel runs at the last node.
class Attentions {
 public:
  Attentions(Split& split, Engine& engine) : split_(split), engine_(engine) {}

  /// Returns false, and does nothing, unless the node is part of an attention that the kernels
  /// take.
  bool run(const Tensor& node);

 private:
  enum Operand { kQueries, kKeys, kValues, kResult };

  struct Attention {
    const Tensor* scores = nullptr;  ///< The first product, unless it is one op.
    const Tensor* softmax = nullptr;
    const Tensor* last = nullptr;
    std::array<const Tensor*, 3> operands{};
    const Tensor* mask = nullptr;
    graph::Attention op;
    std::array<std::optional<cpu::Matrix>, 3> staged;

    /// The values of an operand, or of its source, as [batch, positions, heads, head width].
    Strided heads_of(Operand operand, const Tensor& tensor) const;
    bool has_plain_shapes() const;
  };

  /// Returns the attention that `node` computes alone, if it is ggml's flash attention.
  static std::optional<Attention> match_one_op(const Tensor& node);
  /// Returns the attention in which `node` is the matrix product before or after the softmax.
  std::optional<Attention> match_products(const Tensor& node) const;
  bool begin_at(const Tensor& node);
  graph::Segments segments_of(const Attention& attention);
  bool take_node(const Tensor& node, Attention& attention);
  void stage(Attention& attention, Operand operand, const Tensor& tensor);
  void finish(Attention& attention);

  Split& split_;
  Engine& engine_;
  std::optional<Attention> begun_;
  /// By mask and number of queries. Most layers share their masks.
  std::map<std::pair<const Tensor*, int64_t>, std::optional<std::vector<graph::Segment>>> masks_;
};

}  // namespace percepta::ggml_device
