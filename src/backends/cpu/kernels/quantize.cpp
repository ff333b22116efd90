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

/// The weights' scale also undoes the growth of both sides in the Hadamard transform.
template <bool kIsWeight>
QuantizedRow to_int8(Row row, int64_t count, float* scratch, std::byte* out) {
  const float step = rotate_row<Int8Dot>(row, count, scratch);
  const int64_t padded = round_up(count, kRotationBlock);
  auto* const words = reinterpret_cast<Word*>(out);
  round_row<int8_t>(scratch, padded, all(1 / step), kIsWeight ? 0 : Int8Dot::kOffset, words);
  if constexpr (!kIsWeight) return {step, 0};
  return {step / kRotationBlock, excess_of<NativeInt8Dot, true>(words, padded / sizeof(Word))};
}

#if PERCEPTA_X86
static_assert(QuadInt8Dot::kRunWords <= kLanes);
constexpr int64_t kQuadRun = QuadInt8Dot::kRunWords * sizeof(Word);

HWY_INLINE Floats quad_sums(Floats values) {
  const Floats pairs = values + hn::Shuffle2301(values);
  return pairs + hn::SwapAdjacentBlocks(pairs);
}

/// The least step for a run of weights. Lanes 0 and 1 of every four have that of the words' lower
/// halves, and the others that of the upper. A quad's positive bytes may add up to 128, and so may
/// its negative ones. Rounding adds less than 2.
HWY_INLINE Floats least_steps(const float* run) {
  Floats largest = all(1e-30F);
  for (int64_t i = 0; i < kQuadRun; i += kLanes) {
    const Floats values = load(run + i);
    largest = hn::Max(largest, hn::Abs(quad_sums(values)) + quad_sums(hn::Abs(values)));
  }
  if constexpr (kLanes > 8)
    largest = hn::Max(largest, hn::ConcatLowerUpper(kFloats, largest, largest));
  return largest * all(0.5F / 126.9F);
}

/// A run's steps are whole multiples of the row's, as many as the sums have room for.
QuantizedRow to_quads(Row row, int64_t count, float* scratch, std::byte* out) {
  constexpr int64_t kLargestRunSum = kQuadRun / 4 * 256 * 127;
  const bool is_finite = std::isfinite(rotate_row<Int8Dot>(row, count, scratch));
  const int64_t runs = round_up(count, kRotationBlock) / kQuadRun;
  const int64_t most = std::numeric_limits<int32_t>::max() / (runs * kLargestRunSum);
  Floats largest = all(0);
  for (int64_t run = 0; run < runs; ++run)
    largest = hn::Max(largest, least_steps(scratch + run * kQuadRun));
  const float step = largest_of(largest) / static_cast<float>(most);

  auto* words = reinterpret_cast<Word*>(out);
  const Words offsets = hn::Set(kWords, Int8Dot::kOffset * 0x01010101U);
  Floats excess = all(0);
  for (int64_t run = 0; run < runs; ++run, words += QuadInt8Dot::kRunWords + 1) {
    const float* const values = scratch + run * kQuadRun;
    const Floats multiples =
        hn::Min(hn::Ceil(least_steps(values) / all(step)), all(static_cast<float>(most)));
    round_row<int8_t>(values, kQuadRun, all(1) / (multiples * all(step)), 0, words);
    std::array<Word, kLanes> multipliers;
    hn::StoreU(bits_of(multiples + all(kIntegerShifter)), kWords, multipliers.data());
    words[QuadInt8Dot::kRunWords] = (multipliers[0] & 0xFFFFU) | multipliers[2] << 16U;
    multipliers.fill(words[QuadInt8Dot::kRunWords]);
    const Floats bytes = load(reinterpret_cast<const float*>(words), Part{QuadInt8Dot::kRunWords});
    excess = QuadInt8Dot::add(excess, offsets, offsets, bits_of(bytes), hn::Zero(kWords),
                              multipliers.data());
  }
  return {is_finite ? step / kRotationBlock : NAN,
          hn::GetLane(hn::SumOfLanes(kInts, ints_of(excess)))};
}
#endif

/// The scales of both sides together undo their growth in the Hadamard transform.
template <class Dot>
QuantizedRow to_int16(Row row, int64_t count, float* scratch, std::byte* out) {
  constexpr int64_t kRun = 2 * kInt16RunWords;
  static_assert(kRun % kRotationBlock == 0 && kRun <= kMostScaledAlike);
  auto* words = reinterpret_cast<Word*>(out);
  for (int64_t first = 0; first < count; first += kRun) {
    const int64_t size = std::min(kRun, count - first);
    const int64_t padded = round_up(size, kRotationBlock);
    const float step = rotate_row<Dot>(row + first, size, scratch);
    round_row<int16_t>(scratch, padded, all(1 / step), 0, words);
    // Strassen's algorithm adds rows in pairs, and a NaN's bits could overflow its neighbour's.
    if (!std::isfinite(step)) std::fill_n(words, padded / 2, 0);
    words += padded / 2;
    *words++ = std::bit_cast<Word>(step * (1 / std::sqrt(float{kRotationBlock})));
  }
  return {1, 0};
}

const Quantizer& int8_table() {
  constexpr auto kByteEach = [](int64_t depth) { return depth; };
  constexpr RowQuantizer kX{kByteEach, to_int8<false>};
#if PERCEPTA_X86
  constexpr auto kWithMultipliers = [](int64_t depth) {
    return depth + depth / QuadInt8Dot::kRunWords;
  };
  static constexpr Quantizer kQuads{
      kRotationBlock, kMostScaledAlike, true, kX, {kWithMultipliers, to_quads}};
  if (!has_integer_dot()) return kQuads;
#endif
  static constexpr Quantizer kBytes{
      kRotationBlock, kMostScaledAlike, true, kX, {kByteEach, to_int8<true>}};
  return kBytes;
}

int64_t int16_bytes(int64_t depth) { return with_scales(depth / 2) * sizeof(Word); }

template <class Dot>
constexpr Quantizer kInt16Table{kRotationBlock,
                                std::numeric_limits<int64_t>::max(),
                                false,
                                {int16_bytes, to_int16<Dot>},
                                {int16_bytes, to_int16<Dot>}};

const Quantizer& int16_table() {
#if PERCEPTA_X86
  if (!has_integer_dot()) return kInt16Table<StrassenInt16Dot>;
#endif
  return kInt16Table<NativeInt16Dot>;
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
