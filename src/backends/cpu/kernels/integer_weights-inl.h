// The weights of a softmax as integers, and how they meet the values.
#if defined(PERCEPTA_INTEGER_WEIGHTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_INTEGER_WEIGHTS_INL
#undef PERCEPTA_INTEGER_WEIGHTS_INL
#else
#define PERCEPTA_INTEGER_WEIGHTS_INL
#endif

#include "backends/cpu/kernels/functions-inl.h"
#include "backends/cpu/kernels/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

HWY_INLINE Floats converted(Floats integers) { return hn::ConvertTo(kFloats, ints_of(integers)); }

/// Where the instruction has an unsigned side, the weights take it, and so have one bit more.
template <class Dot>
struct Swapped : Dot {
  static HWY_INLINE Floats add(Floats sum, Words values, Words weights) {
    return Dot::add(sum, weights, values);
  }
  static HWY_INLINE Floats add(Floats sum, Words v0, Words v1, Words w0, Words w1) {
    return Dot::add(sum, w0, w1, v0, v1);
  }
};

/// What is added to weights, which are never negative, so that they use both signs of a narrowed
/// range. Direct columns have no origin that could cancel it.
template <class Dot>
inline constexpr int kWeightOffset =
    Dot::kAddsOwnTerms && Dot::kDirectColumns == 0 ? -Dot::kLargest : 0;

/// What a weight of 1 becomes. None is larger, so their `sum` bounds their length, as int16 needs.
template <class Dot>
HWY_INLINE Floats weight_scale([[maybe_unused]] Floats sum) {
  constexpr float kLargest = Dot::kLargest + Dot::kOffset - kWeightOffset<Dot>;
  if constexpr (sizeof(typename Dot::Element) == 1) return all(kLargest);
  return hn::Min(all(kLargest), all(kLongest) / hn::Sqrt(sum));
}

/// 2^(score · factor) for a score of at most 0. It is within 2e-3 for bytes, else within 1e-4.
template <class Integer>
HWY_INLINE Floats softmax_weight(Floats score, Floats factor) {
  // Of a fraction that counts in `unit`.
  const auto with_series = [](float unit, const auto& evaluate) PERCEPTA_LAMBDA {
    if constexpr (sizeof(Integer) == 1) {
      return evaluate(1.0F, unit * 0.66596F, unit * unit * 0.32993F);
    } else {
      return evaluate(1.0F, unit * kCoarseSeries[0], unit * unit * kCoarseSeries[1],
                      unit * unit * unit * kCoarseSeries[2]);
    }
  };
#if HWY_TARGET == HWY_AVX3
  return with_series(
      1, [&](auto... terms) PERCEPTA_LAMBDA { return power_by(score * factor, terms...); });
#else
  // From 128 to 256, a float's lowest 16 bits are its fraction, and the next seven its whole part
  // less 128. With 127 added, those are the exponent of the power.
  const Words fixed = bits_of(at_least(200, hn::MulAdd(score, factor, all(128 + 127))));
  const Floats power = floats_of(hn::And(hn::ShiftLeft<7>(fixed), hn::Set(kWords, 0x3F800000)));
  const Floats fraction =
      hn::ConvertTo(kFloats, hn::BitCast(kInts, hn::And(fixed, hn::Set(kWords, 0xFFFF))));
  return power * with_series(0x1p-16F, [&](auto... terms) PERCEPTA_LAMBDA {
           return polynomial(fraction, terms...);
         });
#endif
}

/// A word of the integers in the lowest bits of `element(0)`, `element(1)` and so on. A byte must
/// have a byte of zeros above it.
template <class Element, class Get>
HWY_INLINE Words word_of(const Get& element) {
  const auto lowest = [&](int index) PERCEPTA_LAMBDA {
    if constexpr (sizeof(Element) == 2) return element(index);
    const Words first = element(2 * index);
    return hn::Or(first, hn::ShiftLeft<8>(element(2 * index + 1)));
  };
  const Words first = hn::And(lowest(0), hn::Set(kWords, 0xFFFF));
  return hn::Or(first, hn::ShiftLeft<16>(lowest(1)));
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
