// Vectors of floats, and their way to and from rows of any type and length.
// Included once for each instruction set, hence the toggled guard.
#if defined(PERCEPTA_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_VECTORS_INL
#undef PERCEPTA_VECTORS_INL
#else
#define PERCEPTA_VECTORS_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/targets.h"
#include "base/numbers.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// A float, two 16-bit values or four bytes: what one lane multiplies in one step.
using Word = uint32_t;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::ScalableTag<Word> kWords;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::Rebind<uint16_t, hn::ScalableTag<float>> kHalves;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Words = hn::Vec<hn::ScalableTag<Word>>;

/// Adding this to a float leaves the nearest integer in the lowest bits.
inline constexpr float kIntegerShifter = 0x1.8p23F;

HWY_INLINE Floats all(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Words bits_of(Floats values) { return hn::BitCast(kWords, values); }
HWY_INLINE Floats floats_of(Words bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Ints ints_of(Floats bits) { return hn::BitCast(kInts, bits); }
HWY_INLINE Words upper_halves(Words bits) { return hn::And(bits, hn::Set(kWords, 0xFFFF0000U)); }
HWY_INLINE float sum_of(Floats values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }

/// Rounded to the nearest bf16, ties to even, in the lower half of each word.
HWY_INLINE Words bf16_of(Floats values) {
  const Words bits = bits_of(values);
  const Words odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
  const Floats rounded = floats_of(bits + odd + hn::Set(kWords, 0x7FFF));
  return hn::ShiftRight<16>(bits_of(hn::IfThenElse(hn::IsNaN(values), values + values, rounded)));
}

/// How much of a vector a load or a store touches. Lanes that are not loaded are zero.
struct Whole {};
struct Part {
  int64_t count;
};

HWY_INLINE Floats load(const float* from, Whole /*all*/ = {}) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Floats values, float* to, Whole /*all*/ = {}) {
  hn::StoreU(values, kFloats, to);
}
HWY_INLINE Floats load(const Bf16* from, Whole /*all*/ = {}) {
  const auto halves = hn::LoadU(kHalves, reinterpret_cast<const uint16_t*>(from));
  return floats_of(hn::ShiftLeft<16>(hn::PromoteTo(kWords, halves)));
}

/// The words' upper halves must be zero.
HWY_INLINE void store_halves(Words words, uint16_t* to) {
  hn::StoreU(hn::DemoteTo(kHalves, hn::BitCast(kInts, words)), kHalves, to);
}

#if HWY_TARGET == HWY_AVX3
HWY_INLINE __mmask16 mask_of(Whole /*all*/) { return 0xFFFF; }
HWY_INLINE __mmask16 mask_of(Part part) { return (1U << part.count) - 1; }
HWY_INLINE Floats load(const float* from, Part part) {
  return Floats{_mm512_maskz_loadu_ps(mask_of(part), from)};
}
HWY_INLINE Floats load(const Bf16* from, Part part) {
  const __m256i halves = _mm256_maskz_loadu_epi16(mask_of(part), from);
  return floats_of(hn::ShiftLeft<16>(Words{_mm512_maskz_cvtepu16_epi32(mask_of(part), halves)}));
}
HWY_INLINE void store(Floats values, float* to, Part part) {
  _mm512_mask_storeu_ps(to, mask_of(part), values.raw);
}
HWY_INLINE void store(Floats values, Bf16* to, Part part) {
  _mm256_mask_storeu_epi16(to, mask_of(part),
                           _mm512_maskz_cvtepi32_epi16(mask_of(part), bf16_of(values).raw));
}
HWY_INLINE void store(Floats values, Bf16* to, Whole /*all*/ = {}) {
  _mm256_storeu_epi16(to, _mm512_maskz_cvtepi32_epi16(0xFFFF, bf16_of(values).raw));
}

/// A Bf16 that the CPU's own instruction rounds to.
enum class NativeBf16 : uint16_t {};
template <class Extent = Whole>
HWY_INLINE void store(Floats values, NativeBf16* to, Extent extent = {}) {
  __m256i halves;
  asm("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(values.raw));
  _mm256_mask_storeu_epi16(to, mask_of(extent), halves);
}
#else
HWY_INLINE void store(Floats values, Bf16* to, Whole /*all*/ = {}) {
  store_halves(bf16_of(values), reinterpret_cast<uint16_t*>(to));
}
template <class T>
HWY_INLINE Floats load(const T* from, Part part) {
  std::array<T, kLanes> padded{};
  std::memcpy(padded.data(), from, part.count * sizeof(T));
  return load(padded.data());
}
template <class T>
HWY_INLINE void store(Floats values, T* to, Part part) {
  std::array<T, kLanes> padded;
  store(values, padded.data());
  std::memcpy(to, padded.data(), part.count * sizeof(T));
}
#if HWY_TARGET == HWY_AVX2
HWY_INLINE Floats load(const float* from, Part part) {
  return Floats{_mm256_maskload_ps(from, hn::FirstN(kInts, part.count).raw)};
}
#endif
#endif

/// A line that is to be written is also taken from any other core that has it.
template <bool kToWrite>
HWY_INLINE void prefetch_line(const std::byte* line) {
#ifdef __x86_64__
  // The builtin would ask for that only under a flag of its own.
  if constexpr (kToWrite) {
    asm volatile("prefetchw (%0)" : : "r"(line));
    return;
  }
#endif
  __builtin_prefetch(line, kToWrite ? 1 : 0);
}

/// Into L2.
HWY_INLINE void fetch_line(const void* line) { __builtin_prefetch(line, 0, 2); }

/// Zeroes the lanes outside the extent.
HWY_INLINE Floats only(Floats values, Whole /*all*/) { return values; }
HWY_INLINE Floats only(Floats values, Part part) {
  return hn::IfThenElseZero(hn::FirstN(kFloats, part.count), values);
}

/// Calls `body(index, extent)` for each vector of a row.
template <class Body>
HWY_INLINE void for_vectors(int64_t count, const Body& body) {
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) body(index, Whole{});
  if (index < count) body(index, Part{count - index});
}

/// Calls `body` with the row as a pointer to its own type.
template <class Body>
HWY_INLINE void typed(Row row, const Body& body) {
  if (row.type == Type::kF32) return body(row.floats());
  body(reinterpret_cast<Bf16*>(row.data));
}

/// Likewise, in the type that is fastest to store.
template <class Body>
HWY_INLINE void typed_target(Row row, const Body& body) {
#if HWY_TARGET == HWY_AVX3
  if (row.type == Type::kBf16 && active_isa() >= Isa::kAvx512Bf16)
    return body(reinterpret_cast<NativeBf16*>(row.data));
#endif
  typed(row, body);
}

template <class From, class To>
HWY_INLINE void copy_values(const From* from, To* to, int64_t count) {
  for_vectors(count, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
    if constexpr (std::is_same_v<From, Bf16> && sizeof(To) == sizeof(Bf16) &&
                  std::is_same_v<decltype(extent), Whole>) {
      std::memcpy(to + i, from + i, kLanes * sizeof(To));
    } else {
      store(load(from + i, extent), to + i, extent);
    }
  });
}

template <class From, class To>
HWY_INLINE void rotate_head(const From* head, const float* cosines, const float* sines,
                            int64_t pairs, To* out) {
  for_vectors(pairs, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
    const Floats a = load(head + i, extent);
    const Floats b = load(head + pairs + i, extent);
    const Floats cosine = load(cosines + i, extent);
    const Floats sine = load(sines + i, extent);
    store(hn::NegMulAdd(b, sine, a * cosine), out + i, extent);
    store(hn::MulAdd(a, sine, b * cosine), out + pairs + i, extent);
  });
}

/// to[c][r] = from[r][c].
inline void transpose(const Word* from, int64_t from_stride, int64_t rows, int64_t columns,
                      Word* to, int64_t to_stride) {
  int64_t r = 0;
#if HWY_TARGET != HWY_SCALAR
  constexpr hn::Full128<Word> kFour;
  constexpr hn::Full128<uint64_t> kTwo;
  for (; r < rows / 4 * 4; r += 4) {
    int64_t c = 0;
    for (; c + 4 <= columns; c += 4) {
      const auto in = [&](int i) PERCEPTA_LAMBDA {
        return hn::LoadU(kFour, from + (r + i) * from_stride + c);
      };
      const auto out = [&](int i, auto pairs) PERCEPTA_LAMBDA {
        hn::StoreU(hn::BitCast(kFour, pairs), kFour, to + (c + i) * to_stride + r);
      };
      const auto top_left = hn::BitCast(kTwo, hn::InterleaveLower(kFour, in(0), in(1)));
      const auto top_right = hn::BitCast(kTwo, hn::InterleaveUpper(kFour, in(0), in(1)));
      const auto bottom_left = hn::BitCast(kTwo, hn::InterleaveLower(kFour, in(2), in(3)));
      const auto bottom_right = hn::BitCast(kTwo, hn::InterleaveUpper(kFour, in(2), in(3)));
      out(0, hn::InterleaveLower(kTwo, top_left, bottom_left));
      out(1, hn::InterleaveUpper(kTwo, top_left, bottom_left));
      out(2, hn::InterleaveLower(kTwo, top_right, bottom_right));
      out(3, hn::InterleaveUpper(kTwo, top_right, bottom_right));
    }
    for (; c < columns; ++c) {
      for (int64_t i = r; i < r + 4; ++i) to[c * to_stride + i] = from[i * from_stride + c];
    }
  }
#endif
  for (; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) to[c * to_stride + r] = from[r * from_stride + c];
  }
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
