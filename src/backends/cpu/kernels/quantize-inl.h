// Rows to 8 bits, each with one scale.
//
// Trained towers have a few channels that are hundreds of times larger than the rest, and would
// leave those no bits. So both sides of a product are first rotated by the same Hadamard matrix,
// which leaves the product as it is but spreads each channel over a whole block.
#if defined(PERCEPTA_QUANTIZE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_QUANTIZE_INL
#undef PERCEPTA_QUANTIZE_INL
#else
#define PERCEPTA_QUANTIZE_INL
#endif

#include <array>
#include <cmath>

#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

/// The side of the Hadamard matrix.
inline constexpr int kRotationBlock = 128;

/// Random signs before the Hadamard transform, so that a constant offset is spread too.
alignas(64) inline constexpr std::array<float, kRotationBlock> kRandomSigns = [] {
  std::array<float, kRotationBlock> signs{};
  uint32_t state = 1;
  for (float& sign : signs) sign = (state = state * 1664525U + 1013904223U) >> 31U != 0 ? 1 : -1;
  return signs;
}();

/// The Hadamard transform of one vector.
HWY_INLINE Floats mix_lanes(Floats x) {
#if HWY_TARGET != HWY_SCALAR
  const auto butterfly = [&](Floats partner, Word distance) PERCEPTA_LAMBDA {
    const auto is_second =
        hn::RebindMask(kFloats, hn::TestBit(hn::Iota(kWords, 0), hn::Set(kWords, distance)));
    x = hn::MulAdd(x, hn::IfThenElse(is_second, all(-1), all(1)), partner);
  };
  butterfly(hn::Shuffle2301(x), 1);
  butterfly(hn::Shuffle1032(x), 2);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  butterfly(hn::SwapAdjacentBlocks(x), 4);
#endif
#if HWY_TARGET == HWY_AVX3
  butterfly(hn::ConcatLowerUpper(kFloats, x, x), 8);
#endif
#endif
  return x;
}

/// Rotates `kBlock` values, of which only `count` are there, and raises `largest` to their
/// magnitude. Their length grows by the root of `kBlock`.
template <int kBlock, class T>
HWY_INLINE void rotate_block(const T* from, int64_t count, float* to, Floats& largest) {
  constexpr int kVectors = kBlock / kLanes;
  Floats block[kVectors];  // std::array would drop the vector attributes.
  unrolled<kVectors>([&](auto v) PERCEPTA_LAMBDA {
    const int64_t left = count - v * kLanes;
    const Floats values = left >= kLanes ? load(from + v * kLanes)
                          : left > 0     ? load(from + v * kLanes, Part{left})
                                         : all(0);
    block[v] = mix_lanes(values * load(&kRandomSigns[v * kLanes]));
  });
  unrolled<std::countr_zero(unsigned{kVectors})>([&](auto stage) PERCEPTA_LAMBDA {
    unrolled<kVectors>([&](auto v) PERCEPTA_LAMBDA {
      constexpr int kDistance = 1 << stage;
      if constexpr ((v & kDistance) == 0) {
        const Floats sum = block[v] + block[v + kDistance];
        block[v + kDistance] = block[v] - block[v + kDistance];
        block[v] = sum;
      }
    });
  });
  unrolled<kVectors>([&](auto v) PERCEPTA_LAMBDA {
    largest = hn::Max(largest, hn::Abs(block[v]));
    store(block[v], to + v * kLanes);
  });
}

/// Raises `largest` so that, once it has become 127, `Dot` can take these two as neighbours. Since
/// few neighbours are both large, that costs less than half a bit.
template <class Dot>
HWY_INLINE void allow_for_pair(Floats first, Floats second, Floats& largest) {
  if constexpr (Dot::kLargestPair < kAnyPair)
    largest = hn::Max(largest, hn::Abs(first + second) * all(127.0F / Dot::kLargestPair));
}

/// Likewise for the neighbours in a row of whole vectors.
template <class Dot>
HWY_INLINE void allow_for_pairs([[maybe_unused]] const float* row, [[maybe_unused]] int64_t count,
                                [[maybe_unused]] Floats& largest) {
#if HWY_TARGET != HWY_SCALAR
  for (int64_t i = 0; i < count; i += kLanes)
    allow_for_pair<Dot>(load(row + i), hn::Shuffle2301(load(row + i)), largest);
#endif
}

/// Rounds whole vectors of values so that `largest` becomes 127, and adds `offset`. Returns what a
/// step is worth.
HWY_INLINE float round_to_bytes(const float* from, int64_t count, Floats largest, int offset,
                                std::byte* to) {
  constexpr hn::Rebind<uint8_t, hn::ScalableTag<float>> kBytes;
  const float step = std::max(hn::GetLane(hn::MaxOfLanes(kFloats, largest)), 1e-30F) / 127;
  const Floats shifter = all(kIntegerShifter + static_cast<float>(offset));
  const Floats scale = all(1 / step);
  Floats poison = all(0);  // A maximum may lose a NaN.
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats shifted = hn::MulAdd(load(from + i), scale, shifter);
    poison += shifted;
    hn::StoreU(hn::TruncateTo(kBytes, bits_of(shifted)), kBytes,
               reinterpret_cast<uint8_t*>(to + i));
  }
  return hn::AllTrue(kFloats, poison == poison) ? step : NAN;
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
