// Pieces from which the ops are lowered. A matrix is a tensor whose first axis is its columns.
#pragma once

#include <span>

#include "backends/ggml/tensors.h"
#include "graph/graph.h"

namespace percepta::backends::ggml {

struct Builder {
  /// The most values in a temporary of one op, which is otherwise done in parts. It keeps memory
  /// linear in the input, and is far below the largest tensor that any device takes.
  static constexpr int64_t kMostValues = int64_t{1} << 23;

  ggml_backend_dev_t device;
  ggml_type products;
  WeightStore& weights;
  Context& context;
  Uploads& tables;

  Tensor floats(const graph::Weight& weight) const { return weights.get(weight, GGML_TYPE_F32); }

  /// A view of a tensor's floats. The first axis has no gaps, and `strides` are of the others.
  Tensor view(Tensor x, int64_t offset, std::array<int64_t, 4> shape,
              std::array<int64_t, 3> strides) const {
    constexpr size_t kFloat = sizeof(float);
    return ggml_view_4d(context, x, shape[0], shape[1], shape[2], shape[3], strides[0] * kFloat,
                        strides[1] * kFloat, strides[2] * kFloat, offset * kFloat);
  }

  /// Without gaps or an offset, which most of the devices' kernels cannot take.
  Tensor dense(Tensor x) const {
    return ggml_is_contiguous(x) && x->view_offs == 0 ? x : ggml_cont(context, x);
  }

  /// By halves, so that no value is copied more than a few times.
  Tensor concatenated(std::span<const Tensor> parts, int axis) const {
    if (parts.size() == 1) return parts.front();
    return ggml_concat(context, dense(concatenated(parts.first(parts.size() / 2), axis)),
                       dense(concatenated(parts.subspan(parts.size() / 2), axis)), axis);
  }

  /// Stacks what `part` makes of each run of `count` things that need `values_each`.
  template <class Part>
  Tensor in_parts(int64_t count, int64_t values_each, const Part& part) const {
    const int64_t run = std::max<int64_t>(1, kMostValues / values_each);
    std::vector<Tensor> parts;
    for (int64_t first = 0; first < count; first += run)
      parts.push_back(part(graph::Range{first, std::min(run, count - first)}));
    return concatenated(parts, 1);
  }

  /// b · aᵀ, with its sums in f32.
  Tensor product(Tensor a, Tensor b) const {
    Tensor result = ggml_mul_mat(context, a, b);
    sum_in_f32(result);
    return result;
  }
};

inline int64_t row_stride(Tensor matrix) {
  return static_cast<int64_t>(matrix->nb[1] / sizeof(float));
}

Tensor attend(const Builder& build, const graph::Attention& op, std::span<const Tensor> inputs);

}  // namespace percepta::backends::ggml
