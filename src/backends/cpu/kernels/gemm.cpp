// Matrix products on packed weights. A block is stored in the order in which it is read: by
// K block, then by panel of outputs, then by word.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/matrix_tile-inl.h"
#include "backends/cpu/kernels/spin-inl.h"
#include "backends/cpu/kernels/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {

int64_t words_in(int64_t values, Type type) { return values * bytes_of(type) / sizeof(Word); }

/// How many words of a block hold what becomes `words` of operands.
template <class Dot>
int64_t stored_words(Compact compact, int64_t words) {
  if constexpr (Dot::kRunWords > 0) return weight_words<Dot>(words);
  return bytes_of(compact, words) / sizeof(Word);
}

/// Calls `body(depth, outputs)` for each panel, in the order of storage.
template <class Dot, class Body>
HWY_INLINE void for_panels(int64_t depth, int64_t outputs, const Body& body) {
  constexpr int64_t kUnit = std::max<int64_t>(Dot::kRunWords, 16);
  const int64_t k_block = round_up(ceil_div(depth, ceil_div(depth, Dot::kMaxKBlock)), kUnit);
  for (int64_t k = 0; k < depth; k += k_block) {
    for (int64_t n = 0; n < outputs; n += kPanel) {
      body(graph::Range{k, std::min(k_block, depth - k)},
           graph::Range{n, std::min(kPanel, outputs - n)});
    }
  }
}

template <class Dot>
void pack(const std::byte* weights, BlockShape shape, Type operands, std::byte* packed) {
  const int64_t words = words_in(shape.depth, operands);
  const int64_t stride = stored_words<Dot>(shape.compact, words);
  const auto* from = reinterpret_cast<const Word*>(weights);
  auto* to = reinterpret_cast<Word*>(packed);
  for_panels<Dot>(
      words, shape.outputs, [&](graph::Range depth, graph::Range outputs) PERCEPTA_LAMBDA {
        const int64_t size = stored_words<Dot>(shape.compact, depth.size);
        transpose(from + outputs.begin * stride + stored_words<Dot>(shape.compact, depth.begin),
                  stride, outputs.size, size, to, outputs.size);
        if (shape.compact == Compact::kF16) {
          for (int64_t k = 0; k < size; ++k) unpair<kPanel>(to + k * outputs.size, outputs.size);
        }
#if PERCEPTA_ARM64
        const int64_t run = Dot::kRunWords > 0 ? Dot::kRunWords : depth.size;
        for (int64_t k = 0; Dot::kIsMatrix && k + 2 <= depth.size; k += 2)
          pair_up(to + (k + k / run) * outputs.size, outputs.size);
#endif
        to += size * outputs.size;
      });
}

/// Adds a tile's products with each run of a K block to its floats, or starts them if it is the
/// `first`.
template <class Dot, int kRows, int kVectors>
HWY_INLINE void add_runs(Scalars x, int64_t row, const Word* panel, int64_t depth, bool first,
                         float* corner, int64_t stride, Prefetch& prefetch) {
  constexpr int64_t kWidth = kVectors * kLanes;
  for (; depth > 0; depth -= Dot::kRunWords, first = false) {
    // A row of bytes is padded to whole runs.
    const int64_t words =
        sizeof(typename Dot::Element) == 1 ? Dot::kRunWords : std::min(depth, Dot::kRunWords);
    const std::array<const Word*, kRows> rows = x.starts<kRows>(row);
    TileFor<Dot, kRows, kVectors> tile;
    tile.each([&](Floats& sum, int r, int64_t c) PERCEPTA_LAMBDA {
      sum = all(0);
      if (!Dot::kWeightsHaveOrigins || c < Dot::kDirectColumns) return;
      const Word of_row = Dot::kRowsHaveOrigins ? rows[r][words + 1] : 0;
      sum = floats_of(hn::LoadU(kWords, panel + c) + hn::Set(kWords, of_row));
    });
    if constexpr (Dot::kWeightsHaveOrigins) panel += kWidth;
    const Word* const scales = panel + with_multipliers<Dot>(words) * kWidth;
    tile.multiply(x, row, panel, kWidth, words, prefetch);
    tile.each([&](Floats& sum, int, int64_t c) PERCEPTA_LAMBDA {
      sum = hn::ConvertTo(kFloats, ints_of(sum)) * floats_of(hn::LoadU(kWords, scales + c));
    });
    const auto add_to = [&](const auto& earlier) PERCEPTA_LAMBDA {
      tile.each([&](Floats& sum, int r, int64_t c) PERCEPTA_LAMBDA {
        float* const at = corner + r * stride + c;
        store(hn::MulAdd(sum, floats_of(hn::Set(kWords, rows[r][words])), earlier(at)), at);
      });
    };
    if (first) {
      add_to([](const float*) PERCEPTA_LAMBDA { return all(0); });
    } else {
      add_to([](const float* at) PERCEPTA_LAMBDA { return load(at); });
    }
    x.data += with_scales<Dot>(words);
    panel = scales + kWidth;
  }
}

/// The same for a precision whose sums need no scaling on their way.
template <class Dot, int kRows, int kVectors>
HWY_INLINE void add_whole(const Scalars& x, int64_t row, const Word* panel, int64_t depth,
                          bool first, float* corner, int64_t stride, Prefetch& prefetch) {
  TileFor<Dot, kRows, kVectors> tile;
  if (first) {
    tile.each([](Floats& sum, int, int64_t) PERCEPTA_LAMBDA { sum = all(0); });
  } else {
    tile.each([&](Floats& sum, int r, int64_t c)
                  PERCEPTA_LAMBDA { sum = load(corner + r * stride + c); });
  }
  tile.multiply(x, row, panel, kVectors * kLanes, depth, prefetch);
  tile.each([&](Floats& sum, int r, int64_t c)
                PERCEPTA_LAMBDA { store(sum, corner + r * stride + c); });
}

/// Every row of `x` against one panel, which stays in the cache while the next is fetched.
template <class Dot, int kVectors>
HWY_NOINLINE void multiply_panel(const Scalars& x, const Word* panel, int64_t depth, bool first,
                                 float* sums, int64_t stride, Prefetch prefetch,
                                 const Matrix& wanted) {
  const Scalars rows_of_x{x.data, x.rows, x.row_stride, 1};
  for_tiles<Dot>(x.rows, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
    float* const corner = sums + row * stride;
    if (wanted.columns > 0) {
      for (int r = 0; r < rows; ++r) prefetch_row<true>(wanted, row + r);
    }
    if constexpr (Dot::kRunWords > 0) {
      add_runs<Dot, rows, kVectors>(rows_of_x, row, panel, depth, first, corner, stride, prefetch);
    } else {
      add_whole<Dot, rows, kVectors>(rows_of_x, row, panel, depth, first, corner, stride, prefetch);
    }
  });
}

template <class Dot>
void multiply(const Product& product) {
  const Matrix& x = product.x;
  const int64_t words = words_in(x.columns, x.first.type);
  const auto* panel = reinterpret_cast<const Word*>(product.weights);
  const Word* const end = panel + stored_words<Dot>(product.compact, words) * product.sums.columns;
  const int64_t fetch_step = ceil_div<int64_t>(
      stored_words<Dot>(product.compact, kUnrolledWords<Dot> * kPanel) * sizeof(Word),
      ceil_div<int64_t>(x.rows, Dot::kTileRows));
  alignas(64) std::array<float, Dot::kMaxKBlock * kPanel> widened;
  for_panels<Dot>(
      words, product.sums.columns, [&](graph::Range depth, graph::Range outputs) PERCEPTA_LAMBDA {
        const Scalars k_block{
            reinterpret_cast<const Word*>(x.first.data) + with_scales<Dot>(depth.begin), x.rows,
            words_in(x.stride, x.first.type)};
        const Word* const following =
            panel + stored_words<Dot>(product.compact, depth.size) * outputs.size;
        const std::byte* const next =
            following < end ? reinterpret_cast<const std::byte*>(following) : product.next_weights;
        // The panels of the last K block share the fetching of the destination.
        const Matrix& to = product.destination;
        const auto share = [&](int64_t column) {
          return column * to.columns / product.sums.columns;
        };
        const Matrix wanted = to.part(
            {0, to.rows}, {share(outputs.begin), depth.end() == words ? share(outputs.size) : 0});
        if (std::is_same_v<Dot, F32Dot> && product.compact != Compact::kNone) {
          const float* const scales = product.weight_scales;
          widen(product.compact, panel, depth.size, outputs.size,
                scales != nullptr ? scales + outputs.begin : nullptr, widened.data());
          panel = reinterpret_cast<const Word*>(widened.data());
        }
        with_vectors<std::min(kPanel, kOutputMultiple)>(
            outputs.size, [&](auto vectors) PERCEPTA_LAMBDA {
              multiply_panel<Dot, vectors>(k_block, panel, depth.size, depth.begin == 0,
                                           product.sums.first.floats() + outputs.begin,
                                           product.sums.stride, {next, fetch_step}, wanted);
            });
        panel = following;
      });
}

template <class Dot>
constexpr GemmKernels kTable{pack<Dot>, multiply<Dot>, spin<Dot>};

const GemmKernels& f32_table() { return kTable<F32Dot>; }

const GemmKernels& bf16_table() {
#if PERCEPTA_ARM64
  return has_bf16_dot() ? kTable<MatrixBf16Dot> : kTable<EmulatedBf16Dot>;
#else
  return has_bf16_dot() ? kTable<NativeBf16Dot> : kTable<EmulatedBf16Dot>;
#endif
}

const GemmKernels& int16_table() {
#if HWY_TARGET == HWY_AVX3
  if (active_isa() == Isa::kAvx512Zen) return kTable<ZenInt16Dot>;
#endif
  return kTable<NativeInt16Dot>;
}

const GemmKernels& int8_table() {
#if PERCEPTA_ARM64
  if (active_isa() == Isa::kNeonI8mm) return kTable<MatrixInt8Dot>;
#endif
  return has_integer_dot() ? kTable<NativeInt8Dot> : kTable<QuadInt8Dot>;
}

}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const GemmKernels& f32_gemm() { return PERCEPTA_DISPATCH(f32_table)(); }
const GemmKernels& bf16_gemm() { return PERCEPTA_DISPATCH(bf16_table)(); }
const GemmKernels& int16_gemm() {
  const GemmKernels* const strassen = strassen_gemm();
  return strassen != nullptr ? *strassen : PERCEPTA_DISPATCH(int16_table)();
}
const GemmKernels& int8_gemm() { return PERCEPTA_DISPATCH(int8_table)(); }
}  // namespace percepta::backends::cpu
#endif
