#include "nn/layers.h"

#include <cmath>

#include "nn/weights.h"

namespace percepta::nn {
namespace {

Weight bind_bias(const Binder& layer, int64_t outputs, Bias bias) {
  const Binder tensor = layer / "bias";
  return bias == Bias::kRequired || tensor.exists() ? tensor.vector(outputs) : nullptr;
}

}  // namespace

Linear::Linear(const Binder& layer, int64_t outputs, int64_t inputs, Bias bias)
    : affine{(layer / "weight").tensor({outputs, inputs}, inputs, Use::kProduct),
             bind_bias(layer, outputs, bias)} {}

Linear::Linear(const Binder& layer, int64_t inputs, Bias bias)
    : Linear(layer, (layer / "weight").axis(0), inputs, bias) {}

Linear Linear::of_kernel(const Binder& layer, int64_t outputs, int64_t channels, Size kernel,
                         Bias bias) {
  const Weight weight = (layer / "weight").kernel(outputs, channels, kernel);
  return Linear(weight, bind_bias(layer, outputs, bias));
}

Linear Linear::stacked(const std::vector<Linear>& parts) {
  std::vector<Weight> weights;
  std::vector<Weight> biases;
  bool has_bias = false;
  for (const auto& part : parts) {
    const Weight& weight = part.affine.weight;
    const Weight& bias = part.affine.bias;
    weights.push_back(weight);
    biases.push_back(bias != nullptr ? bias : filled(1, weight->rows, 0));
    has_bias |= bias != nullptr;
  }
  return Linear(nn::stacked(weights), has_bias ? side_by_side(biases) : nullptr);
}

Linear Linear::part(Range of_outputs) const {
  Linear result(rows_of(affine.weight, of_outputs));
  if (affine.bias != nullptr) {
    result.affine.bias =
        with_columns(affine.bias, of_outputs.size, [=](int64_t c) { return of_outputs.begin + c; });
  }
  return result;
}

Linear Linear::times(const Weight& scale) const {
  Linear result = *this;
  result.affine.weight = with_rows_scaled(affine.weight, scale);
  if (affine.bias != nullptr) result.affine.bias = combined(affine.bias, scale, std::multiplies());
  return result;
}

Norm::Norm(const Binder& layer, int64_t width, float epsilon, NormKind kind)
    : op({kind, epsilon, (layer / "weight").vector(width),
          kind == NormKind::kLayer ? (layer / "bias").vector(width) : nullptr}) {}

Norm Norm::times(const Weight& scale) const {
  graph::Norm result = op.value();
  for (Weight* part : {&result.gain, &result.bias}) {
    if (*part != nullptr) *part = combined(*part, scale, std::multiplies());
  }
  return Norm(result);
}

Mlp Mlp::plain(const Binder& up, const Binder& down, int64_t inputs, Activation activation,
               Bias bias) {
  const Linear first(up, inputs, bias);
  return {first, activation, Linear(down, (up / "weight").axis(0), bias)};
}

Mlp Mlp::gated(const Binder& gate, const Binder& up, const Binder& down, int64_t inputs,
               Activation activation, Bias bias) {
  Mlp mlp = plain(up, down, inputs, activation, bias);
  mlp.gate = Linear(gate, (up / "weight").axis(0), inputs, bias);
  return mlp;
}

Value Mlp::operator()(Value x) const {
  if (!gate) return down(activate(up(x), activation));
  if (limit == 0) return down(activate(gate(x), activation) * up(x));
  const Weight high = filled(1, 1, limit);
  return down(activate(clamp(gate(x), {filled(1, 1, -INFINITY), high}), activation) *
              clamp(up(x), {filled(1, 1, -limit), high}));
}

}  // namespace percepta::nn
