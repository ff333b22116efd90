// The layers of PyTorch's vocabulary. Each binds its weights when it is made and adds itself to a
// graph when it is called.
#pragma once

#include "graph/graph.h"
#include "nn/binder.h"
#include "nn/weights.h"

namespace percepta::nn {

using graph::Activation;
using graph::Graph;
using graph::NormKind;
using graph::Range;
using graph::Value;

/// A bias that a family does not call for is still used if the file has one.
enum class Bias { kRequired, kIfPresent };

struct Linear {
  graph::Affine affine;

  Linear() = default;
  explicit Linear(Weight weight, Weight bias = nullptr)
      : affine{std::move(weight), std::move(bias)} {}
  Linear(const Binder& layer, int64_t outputs, int64_t inputs, Bias bias = Bias::kRequired);
  /// Takes the number of outputs from the file.
  Linear(const Binder& layer, int64_t inputs, Bias bias = Bias::kRequired);
  /// A convolution's kernel, for rows that run over y, x and channel.
  static Linear of_kernel(const Binder& layer, int64_t outputs, int64_t channels, Size kernel,
                          Bias bias = Bias::kRequired);
  /// One product for several layers of the same input.
  static Linear stacked(const std::vector<Linear>& parts);

  int64_t outputs() const { return affine.weight->rows; }
  explicit operator bool() const { return affine.weight != nullptr; }
  Linear part(Range of_outputs) const;
  /// For one that was trained on rows that run over channel, then cell: for rows the other way.
  Linear for_channels_last(int64_t channels) const {
    return Linear(channels_last(affine.weight, channels), affine.bias);
  }
  /// With its outputs multiplied by a vector, or by one value.
  Linear times(const Weight& scale) const;

  Value operator()(Value x) const { return graph::linear(x, affine); }
};

/// Of a LayerNorm whose authors did not choose one.
inline constexpr float kTorchEpsilon = 1e-5F;

/// One that was made from nothing does nothing.
struct Norm {
  std::optional<graph::Norm> op;

  Norm() = default;
  explicit Norm(graph::Norm settings) : op(std::move(settings)) {}
  Norm(const Binder& layer, int64_t width, float epsilon, NormKind kind = NormKind::kLayer);

  /// With its outputs multiplied by a vector, or by one value.
  Norm times(const Weight& scale) const;

  Value operator()(Value x) const { return op ? graph::norm(x, *op) : x; }
  /// Norms each run of `length` columns, such as a head, by itself.
  Value of_parts(Value x, int64_t length) const {
    if (!op || length == x.columns()) return (*this)(x);
    return reshape((*this)(reshape(x, length)), x.columns());
  }
};

inline Norm rms_norm(const Binder& layer, int64_t width, float epsilon) {
  return {layer, width, epsilon, NormKind::kRms};
}

/// down(activation(up(x))) or, with a gate, down(activation(gate(x)) · up(x)).
struct Mlp {
  Linear up;
  Activation activation = Activation::kGelu;
  Linear down;
  Linear gate;
  /// If it is not 0, the gate's input is clamped from above and up(x) on both sides.
  float limit = 0;

  /// Both take the inner and the output width from the file.
  static Mlp plain(const Binder& up, const Binder& down, int64_t inputs,
                   Activation activation = Activation::kGelu, Bias bias = Bias::kRequired);
  static Mlp gated(const Binder& gate, const Binder& up, const Binder& down, int64_t inputs,
                   Activation activation = Activation::kSilu, Bias bias = Bias::kIfPresent);

  int64_t outputs() const { return down.outputs(); }
  Value operator()(Value x) const;
};

/// The projector of CogVLM and the GLM models: a linear, a norm, GELU, and a gated MLP.
struct GluProjector {
  Linear first;
  Norm norm;
  Mlp mlp;

  struct Parts {
    Binder first, norm, gate, up, down;
  };

  GluProjector() = default;
  GluProjector(const Parts& parts, int64_t inputs)
      : first(parts.first, inputs, Bias::kIfPresent),
        norm(parts.norm, first.outputs(), kTorchEpsilon),
        mlp(Mlp::gated(parts.gate, parts.up, parts.down, first.outputs())) {}

  int64_t outputs() const { return mlp.outputs(); }
  Value operator()(Value x) const { return mlp(activate(norm(first(x)), Activation::kGelu)); }
};

}  // namespace percepta::nn
