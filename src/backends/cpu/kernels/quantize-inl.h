// Rows to integers, each with one scale, which is such that no sum of a product overflows.
#if defined(PERCEPTA_QUANTIZE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_QUANTIZE_INL
#undef PERCEPTA_QUANTIZE_INL
#else
#define PERCEPTA_QUANTIZE_INL
#endif

#include <cmath>

#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

/// The Euclidean length of int16 values that have one scale is at most this before rounding, which
/// adds at most √kMostScaledAlike / 2, while the float sum of their squares may fall short by
/// kMostScaledAlike · 2^-24. By Cauchy and Schwarz, a dot product is within the product of the two
/// lengths.
inline constexpr float kLongest = 46000;
static_assert((kLongest * 1.002 + 128) * (kLongest * 1.002 + 128) < 0x1p31);

HWY_INLINE float largest_of(Floats values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

/// Measures vectors, to find what a step of their integers is worth: of all together, or lane by
/// lane. A step is not finite if a value was not.
template <class Dot>
class StepFinder {
 public:
  HWY_INLINE StepFinder() {}

  HWY_INLINE void add(Floats values) {
    largest_ = hn::Max(largest_, hn::Abs(values));
    squares_ = hn::MulAdd(values, kAreBytes ? all(0) : values, squares_);
  }

  HWY_INLINE float step() const {
    if constexpr (kAreBytes)
      return hn::AllTrue(kFloats, squares_ == squares_) ? largest_of(largest_) / Dot::kLargest
                                                        : NAN;
    return std::max(std::sqrt(sum_of(squares_)) * (1 / kLongest),
                    largest_of(largest_) * (1.0F / Dot::kLargest));
  }

  HWY_INLINE Floats steps() const {
    const Floats least = largest_ / all(Dot::kLargest);
    return hn::MulAdd(squares_, all(0),
                      kAreBytes ? least : hn::Max(least, hn::Sqrt(squares_) / all(kLongest)));
  }

 private:
  static constexpr bool kAreBytes = sizeof(typename Dot::Element) == 1;

  Floats largest_ = all(1e-30F);
  /// They start above all that squares can lose by underflow. Of bytes, they only keep a NaN, which
  /// a maximum may lose.
  Floats squares_ = all(1e-32F);
};

/// Rounds whole vectors of values times `scale`, plus `offset`.
template <class Element>
HWY_INLINE void round_row(const float* from, int64_t count, Floats scale, int offset, Word* to) {
  using Unsigned = std::make_unsigned_t<Element>;
  constexpr hn::Rebind<Unsigned, hn::ScalableTag<float>> kElements;
  const Floats shifter = all(kIntegerShifter + static_cast<float>(offset));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats shifted = hn::MulAdd(load(from + i), scale, shifter);
    hn::StoreU(hn::TruncateTo(kElements, bits_of(shifted)), kElements,
               reinterpret_cast<Unsigned*>(to) + i);
  }
}

/// What each sum with this row gets besides its products. `words` are whole steps.
template <class Dot, bool kIsB>
HWY_INLINE int32_t excess_of(const Word* row, int64_t words) {
  Ints terms = hn::Zero(kInts);
  for_vectors(words, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
    [[maybe_unused]] const Words own =
        bits_of(load(reinterpret_cast<const float*>(row + i), extent));
#if PERCEPTA_X86
    if constexpr (Dot::kAddsOwnTerms) {
      terms += Dot::own_terms_of_steps(own, hn::Zero(kWords));
    } else if constexpr (kIsB && Dot::kOffset != 0) {
      const Words offsets = hn::Set(kWords, Dot::kOffset * 0x01010101U);
      terms = ints_of(Dot::add(hn::BitCast(kFloats, terms), offsets, own));
    }
#endif
  });
  return hn::GetLane(hn::SumOfLanes(kInts, terms));
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
