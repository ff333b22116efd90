// The operands of linears as integers.
//
// Trained towers have a few channels that are hundreds of times larger than the rest, and would
// leave those few bits. So both sides of a product are first rotated by the same Hadamard matrix,
// which leaves the product as it is but spreads each channel over a whole block.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/quantize.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kValuesAhead = 2048;  // Often in the next row.

/// The side of the Hadamard matrix.
constexpr int kRotationBlock = 128;

/// Random signs before the Hadamard transform, so that a constant offset is spread too.
alignas(64) constexpr std::array<float, kRotationBlock> kRandomSigns = [] {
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
#if PERCEPTA_X86
  butterfly(hn::SwapAdjacentBlocks(x), 4);
#endif
#if HWY_TARGET == HWY_AVX3
  butterfly(hn::ConcatLowerUpper(kFloats, x, x), 8);
#endif
#endif
  return x;
}

/// Rotates a block of values, and measures the result. Their length grows by the root of its size.
template <class T, class Finder>
HWY_INLINE void rotate_block(const T* from, float* to, Finder& finder) {
  // Loops that the compiler unrolls for vectors, since as scalar code that takes it a minute.
  constexpr int kVectors = kRotationBlock / kLanes;
  constexpr int kStages = std::countr_zero(unsigned{kVectors});
  Floats block[kVectors];  // std::array would drop the vector attributes.
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v)
    block[v] = mix_lanes(load(from + v * kLanes) * load(&kRandomSigns[v * kLanes]));
#pragma GCC unroll 4
  for (int stage = 0; stage < kStages; ++stage) {
#pragma GCC unroll 8
    for (int pair = 0; pair < kVectors / 2; ++pair) {
      const int distance = 1 << stage;
      const int v = pair + (pair & -distance);
      const Floats sum = block[v] + block[v + distance];
      block[v + distance] = block[v] - block[v + distance];
      block[v] = sum;
    }
  }
#pragma GCC unroll 16
  for (int v = 0; v < kVectors; ++v) {
    finder.add(block[v]);
    store(block[v], to + v * kLanes);
  }
}

/// Rotates a row into `scratch`, and returns what a step of its integers would be worth.
template <class Dot>
float rotate_row(Row row, int64_t count, float* scratch) {
  StepFinder<Dot> finder;
  typed(row, [&](const auto* values) PERCEPTA_LAMBDA {
    using Value = std::remove_cvref_t<decltype(*values)>;
    std::array<Value, kRotationBlock> last;
    for (int64_t i = 0; i < count; i += kRotationBlock) {
      const bool is_whole = i + kRotationBlock <= count;
      if (!is_whole)
        std::fill(std::copy(values + i, values + count, last.begin()), last.end(), Value{});
      prefetch_row({row, 1, kRotationBlock, 1}, i + kValuesAhead);
      rotate_block(is_whole ? values + i : last.data(), scratch + i, finder);
    }
  });
  return finder.step();
}

/// The scales of both sides together undo their growth in the Hadamard transform.
HWY_INLINE Word scale_word(float step) {
  return std::bit_cast<Word>(step * (1 / std::sqrt(float{kRotationBlock})));
}

/// Each `write` function below turns one rotated run into integers, and returns their end.
template <class Dot>
HWY_INLINE Word* write_run(const float* values, int64_t count, float step, Word* to) {
  using Element = typename Dot::Element;
  const int64_t words = count * sizeof(Element) / sizeof(Word);
  round_row<Element>(values, count, all(1 / step), Dot::kOffset, to);
  // Strassen's algorithm adds rows in pairs, and a NaN's bits could overflow its neighbour's.
  if (!std::isfinite(step)) std::fill_n(to, words, 0);
  to[words] = scale_word(step);
  if constexpr (Dot::kRowsHaveOrigins)
    to[words + 1] = -static_cast<Word>(excess_of<Dot, false>(to, words));
  return to + with_scales<Dot>(words);
}

#if PERCEPTA_X86
/// AMX cannot scale its sums on their way, so a whole row has one scale. The weights' scale also
/// undoes the growth of both sides in the Hadamard transform.
template <bool kIsWeight>
QuantizedRow to_one_scale(Row row, int64_t count, float* scratch, std::byte* out) {
  const float step = rotate_row<Int8Dot>(row, count, scratch);
  const int64_t padded = round_up(count, kRotationBlock);
  auto* const words = reinterpret_cast<Word*>(out);
  round_row<int8_t>(scratch, padded, all(1 / step), kIsWeight ? 0 : Int8Dot::kOffset, words);
  if constexpr (!kIsWeight) return {step, 0};
  return {step / kRotationBlock, excess_of<NativeInt8Dot, true>(words, padded / sizeof(Word))};
}

template <class Dot>
HWY_INLINE Word* write_after_origin(const float* values, int64_t count, float step, Word* to) {
  using Element = typename Dot::Element;
  const int64_t words = count * sizeof(Element) / sizeof(Word);
  round_row<Element>(values, count, all(1 / step), 0, to + 1);
  to[0] = -static_cast<Word>(excess_of<Dot, true>(to + 1, words));
  to[1 + words] = scale_word(step);
  return to + weight_words<Dot>(words);
}

/// Gives each lane the sum of its quad.
HWY_INLINE Floats quad_sums(Floats values) {
  const Floats pairs = values + hn::Shuffle2301(values);
  return pairs + hn::SwapAdjacentBlocks(pairs);
}

/// A quad's step is a whole multiple of the run's. The quad's positive bytes may add up to 128, and
/// so may its negative ones, of which rounding adds less than 2.
HWY_INLINE Word* write_quads(const float* values, int64_t count, float byte_step, Word* to) {
  // No quad's step is over four times `byte_step`, so the multipliers of a run's 32 quads stay
  // under 2,048, and its sums under 2^31.
  const float step = byte_step / 500;
  alignas(64) std::array<Word, kRotationBlock> multipliers;
  alignas(64) std::array<float, kRotationBlock> levels;
  Floats total = all(0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats value = load(values + i);
    const Floats twice_larger_sum = hn::Abs(quad_sums(value)) + quad_sums(hn::Abs(value));
    const Floats multiple = hn::Max(hn::Ceil(twice_larger_sum * all(0.5F / 126.9F / step)), all(1));
    const Floats level = hn::Round(value / (multiple * all(step)));
    hn::Store(bits_of(multiple + all(kIntegerShifter)), kWords, &multipliers[i]);
    store(level, &levels[i]);
    total = hn::MulAdd(level, multiple, total);  // It is exact, since it stays under 2^24.
  }
  std::array<Word, Int8Dot::kRunWords> bytes;
  round_row<int8_t>(levels.data(), count, all(1), 0, bytes.data());
  *to++ = -static_cast<Word>(hn::GetLane(hn::NearestInt(all(sum_of(total))))) * Int8Dot::kOffset;
  for (size_t word = 0; word < bytes.size(); word += 2) {
    *to++ = bytes[word];
    *to++ = bytes[word + 1];
    *to++ = (multipliers[4 * word] & 0xFFFFU) | multipliers[4 * word + 2] << 16U;
  }
  *to++ = scale_word(step);
  return to;
}
#endif

template <class Dot, Word* (*kWrite)(const float*, int64_t, float, Word*)>
QuantizedRow to_runs(Row row, int64_t count, float* scratch, std::byte* out) {
  constexpr int64_t kRun = Dot::kRunWords * sizeof(Word) / sizeof(typename Dot::Element);
  static_assert(kRun % kRotationBlock == 0 && kRun <= kMostScaledAlike);
  auto* words = reinterpret_cast<Word*>(out);
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t size = std::min(kRun, count - first);
    const float step = rotate_row<Dot>(row + first, size, scratch);
    words = kWrite(scratch, round_up(size, kRotationBlock), step, words);
  }
  return {1, 0};
}

template <class Dot, int64_t (*kWords)(int64_t)>
int64_t row_bytes(int64_t depth) {
  return kWords(depth * sizeof(typename Dot::Element) / sizeof(Word)) * sizeof(Word);
}

template <class Dot, auto kWriteWeights = write_run<Dot>>
constexpr Quantizer kInRuns{kRotationBlock,
                            std::numeric_limits<int64_t>::max(),
                            false,
                            {row_bytes<Dot, with_scales<Dot>>, to_runs<Dot, write_run<Dot>>},
                            {row_bytes<Dot, weight_words<Dot>>, to_runs<Dot, kWriteWeights>}};

const Quantizer& int8_table() {
#if PERCEPTA_X86
  constexpr auto kByteEach = [](int64_t depth) { return depth; };
  static constexpr Quantizer kWholeRows{kRotationBlock,
                                        kMostScaledAlike,
                                        true,
                                        {kByteEach, to_one_scale<false>},
                                        {kByteEach, to_one_scale<true>}};
  if (amx_int8_gemm() != nullptr) return kWholeRows;
  return has_integer_dot() ? kInRuns<NativeInt8Dot, write_after_origin<NativeInt8Dot>>
                           : kInRuns<QuadInt8Dot, write_quads>;
#else
  return kInRuns<NativeInt8Dot>;
#endif
}

const Quantizer& int16_table() {
#if HWY_TARGET == HWY_AVX3
  if (active_isa() == Isa::kAvx512Zen) return kInRuns<ZenInt16Dot, write_after_origin<ZenInt16Dot>>;
#endif
#if PERCEPTA_X86
  if (!has_integer_dot()) return kInRuns<StrassenInt16Dot>;
#endif
  return kInRuns<NativeInt16Dot>;
}

}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const Quantizer& int8_quantizer() { return PERCEPTA_DISPATCH(int8_table)(); }
const Quantizer& int16_quantizer() { return PERCEPTA_DISPATCH(int16_table)(); }
}  // namespace percepta::backends::cpu
#endif
