// The exponential and the activations, on vectors. A NaN always stays one.
#if defined(PERCEPTA_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_FUNCTIONS_INL
#undef PERCEPTA_FUNCTIONS_INL
#else
#define PERCEPTA_FUNCTIONS_INL
#endif

#include <numbers>

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

#if PERCEPTA_X86
// x86 gives the second operand if either is NaN.
HWY_INLINE Floats at_least(float bound, Floats x) { return hn::Max(all(bound), x); }
HWY_INLINE Floats at_most(float bound, Floats x) { return hn::Min(all(bound), x); }
#else
HWY_INLINE Floats at_least(float bound, Floats x) {
  return hn::IfThenElse(x < all(bound), all(bound), x);
}
HWY_INLINE Floats at_most(float bound, Floats x) {
  return hn::IfThenElse(x > all(bound), all(bound), x);
}
#endif

/// first + x · (second + x · (...)).
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return all(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, all(first));
  }
}

/// 2^x, from a polynomial in its fraction. It never goes under 2^-100, since subnormals are slow on
/// some CPUs, and above 2^126 it is merely huge.
template <class... Coefficients>
HWY_INLINE Floats power_by(Floats x, Coefficients... coefficients) {
  x = at_least(-100, x);
#if HWY_TARGET == HWY_AVX3
  const Floats fraction{
      _mm512_maskz_reduce_ps(0xFFFF, x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
  return Floats{_mm512_maskz_scalef_ps(0xFFFF, polynomial(fraction, coefficients...).raw, x.raw)};
#else
  x = at_most(126, x);
  const Floats whole = hn::Floor(x);
  const Words exponent = bits_of(whole + all(kIntegerShifter + 127));
  return polynomial(x - whole, coefficients...) * floats_of(hn::ShiftLeft<23>(exponent));
#endif
}

/// Of 2^x − 1 for x from 0 to 1, within 1e-4.
inline constexpr std::array kCoarseSeries{0.69511692F, 0.227644402F, 0.077067585F};

/// As accurate as a `Result` needs: within 1e-7 for a float and 1e-4 for a Bf16.
template <class Result = float>
HWY_INLINE Floats power_of_two(Floats x) {
  if constexpr (std::is_same_v<Result, Bf16>) {
    return power_by(x, 1.0F, kCoarseSeries[0], kCoarseSeries[1], kCoarseSeries[2]);
  } else {
    return power_by(x, 1.0F, 0.693151312F, 0.240164444F, 0.055799935F, 0.00901699972F,
                    0.00186714452F);
  }
}

/// numerator / (1 + 2^exponent).
HWY_INLINE Floats logistic(Floats numerator, Floats exponent) {
  return numerator / (all(1) + power_of_two(at_most(80, exponent)));
}

/// By Abramowitz and Stegun's 7.1.26, whose erf is within 1.5e-7.
HWY_INLINE Floats gelu(Floats x) {
  const Floats magnitude = hn::Abs(x);
  const Floats t =
      all(1) / hn::MulAdd(magnitude, all(0.3275911F / std::numbers::sqrt2_v<float>), all(1));
  const Floats series =
      t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  const Floats tail = series * power_of_two(hn::MulAdd(x * x, all(-0.5F * kLog2E), all(-1)));
  return hn::NegMulAdd(magnitude, tail, at_least(0, x));
}

HWY_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kSlope = -2 * 0.7978845608F * kLog2E;  // From √(2/π), as tanh is a logistic.
  return logistic(x, x * polynomial(x * x, kSlope, kSlope * 0.044715F));
}

/// Near 0 by its series, since the logistic form loses the relative accuracy there.
HWY_INLINE Floats precise_tanh(Floats x) {
  const Floats series = x * polynomial(x * x, 1, -1.0F / 3, 2.0F / 15, -17.0F / 315, 62.0F / 2835);
  return hn::IfThenElse(hn::Abs(x) < all(0.3F), series,
                        logistic(all(2), x * all(-2 * kLog2E)) - all(1));
}

HWY_INLINE Floats hard_sigmoid(Floats x) {
  return at_most(1, at_least(0, polynomial(x, 0.5F, 1.0F / 6)));
}

HWY_INLINE Floats activated(graph::Activation activation, Floats x) {
  using enum graph::Activation;
  switch (activation) {
    case kNone:
      break;
    case kGelu:
      return gelu(x);
    case kGeluTanh:
      return gelu_tanh(x);
    case kQuickGelu:
      return logistic(x, x * all(-1.702F * kLog2E));
    case kSilu:
      return logistic(x, x * all(-kLog2E));
    case kRelu:
      return at_least(0, x);
    case kReluSquared:
      return at_least(0, x) * x;
    case kTanh:
      return logistic(all(2), x * all(-2 * kLog2E)) - all(1);
    case kSigmoid:
      return logistic(all(1), x * all(-kLog2E));
    case kHardSigmoid:
      return hard_sigmoid(x);
    case kHardSwish:
      return x * hard_sigmoid(x);
  }
  return x;
}

template <graph::Activation kActivation>
struct Activate {
  HWY_INLINE Floats operator()(Floats x) const { return activated(kActivation, x); }
};

/// Calls `body` with a function that applies the activation. The transformers' usual ones get loops
/// of their own, which keep their constants in registers.
template <class Body>
HWY_INLINE void with_activation(graph::Activation activation, const Body& body) {
  using enum graph::Activation;
  switch (activation) {
    case kNone:
      return body(Activate<kNone>());
    case kGelu:
      return body(Activate<kGelu>());
    case kGeluTanh:
      return body(Activate<kGeluTanh>());
    case kQuickGelu:
      return body(Activate<kQuickGelu>());
    case kSilu:
      return body(Activate<kSilu>());
    default:
      body([activation](Floats x) PERCEPTA_LAMBDA { return activated(activation, x); });
  }
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
