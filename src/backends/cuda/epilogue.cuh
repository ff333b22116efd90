#pragma once

#include "backends/cuda/access.cuh"

namespace percepta::backends::cuda {

__device__ inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

/// A NaN always stays one.
__device__ inline float activated(Activation activation, float x) {
  const auto hard_sigmoid = [x] { return x <= -3 ? 0 : x >= 3 ? 1 : x / 6 + 0.5F; };
  switch (activation) {
    case Activation::kNone:
      break;
    case Activation::kGelu:
      return 0.5F * x * (1 + erff(x * 0.70710678F));
    case Activation::kGeluTanh:
      return x * sigmoid(1.5957691F * x * (1 + 0.044715F * x * x));
    case Activation::kQuickGelu:
      return x * sigmoid(1.702F * x);
    case Activation::kSilu:
      return x * sigmoid(x);
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kReluSquared:
      return x < 0 ? 0 : x * x;
    case Activation::kTanh:
      return tanhf(x);
    case Activation::kSigmoid:
      return sigmoid(x);
    case Activation::kHardSigmoid:
      return hard_sigmoid();
    case Activation::kHardSwish:
      return x * hard_sigmoid();
  }
  return x;
}

__device__ inline Quad plus(const Quad& quad, const Matrix& optional, int64_t row, int column) {
  return optional.data != nullptr ? quad + load_quad(optional, row, column) : quad;
}

/// Finishes four neighbours in a row of y.
__device__ inline void store_finished(const Quad& values, const Quad& factor, const Epilogue& e,
                                      const Matrix& y, int64_t row, int column) {
  const Quad sums = plus(values, e.bias, row, column);
  Quad quad = Quad::of([&](int i) { return activated(e.activation, sums[i]); });
  if (e.is_gated) quad = quad * plus(factor, e.factor_bias, row, column);
  store_quad(y, row, column, plus(quad, e.residual, row, column));
}

}  // namespace percepta::backends::cuda
