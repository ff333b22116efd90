// Matrix products on packed weights. A block is stored in the order in which it is read: by
// K block, then by panel of outputs, then by word.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include <numeric>

#include "backends/cpu/kernels/quantize-inl.h"
#include "backends/cpu/kernels/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {

/// The most words of depth that are summed in registers at a time.
constexpr int64_t kMaxKBlock = 256;

int64_t words_in(int64_t values, Type type) { return values * bytes_of(type) / sizeof(Word); }

/// How many words of a block hold what becomes `words` of operands.
int64_t stored_words(Compact compact, int64_t words) {
  return bytes_of(compact, words) / sizeof(Word);
}

/// Calls `body(depth, outputs)` for each panel, in the order of storage.
template <class Body>
HWY_INLINE void for_panels(int64_t depth, int64_t outputs, const Body& body) {
  const int64_t k_block = round_up(ceil_div(depth, ceil_div(depth, kMaxKBlock)), 16);
  for (int64_t k = 0; k < depth; k += k_block) {
    for (int64_t n = 0; n < outputs; n += kPanel) {
      body(graph::Range{k, std::min(k_block, depth - k)},
           graph::Range{n, std::min(kPanel, outputs - n)});
    }
  }
}

void pack(const std::byte* weights, BlockShape shape, Type operands, std::byte* packed) {
  const int64_t words = words_in(shape.depth, operands);
  const int64_t stride = stored_words(shape.compact, words);
  const auto* from = reinterpret_cast<const Word*>(weights);
  auto* to = reinterpret_cast<Word*>(packed);
  for_panels(words, shape.outputs, [&](graph::Range depth, graph::Range outputs) PERCEPTA_LAMBDA {
    const int64_t size = stored_words(shape.compact, depth.size);
    transpose(from + outputs.begin * stride + stored_words(shape.compact, depth.begin), stride,
              outputs.size, size, to, outputs.size);
    if (shape.compact == Compact::kF16) {
      for (int64_t k = 0; k < size; ++k) unpair<kPanel>(to + k * outputs.size, outputs.size);
    }
    to += size * outputs.size;
  });
}

/// Every row of `x` against one panel, which stays in the cache while the next is fetched.
template <class Dot, int kVectors>
HWY_NOINLINE void multiply_panel(const Scalars& x, const Word* panel, int64_t depth, bool first,
                                 float* sums, int64_t stride, Prefetch prefetch,
                                 const Matrix& wanted) {
  const Scalars rows_of_x{x.data, x.rows, x.row_stride, 1};
  for_tiles(x.rows, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
    float* const corner = sums + row * stride;
    if (wanted.columns > 0) {
      for (int r = 0; r < rows; ++r) prefetch_row<true>(wanted, row + r);
    }
    Tile<Dot, rows, kVectors> tile;
    if (first) {
      tile.each([](Floats& sum, int, int64_t) PERCEPTA_LAMBDA { sum = all(0); });
    } else {
      tile.each([&](Floats& sum, int r, int64_t c)
                    PERCEPTA_LAMBDA { sum = load(corner + r * stride + c); });
    }
    tile.multiply(rows_of_x, row, panel, kVectors * kLanes, depth, prefetch);
    tile.each([&](Floats& sum, int r, int64_t c)
                  PERCEPTA_LAMBDA { store(sum, corner + r * stride + c); });
  });
}

template <class Dot>
void multiply(const Product& product) {
  const Matrix& x = product.x;
  const int64_t words = words_in(x.columns, x.first.type);
  const auto* panel = reinterpret_cast<const Word*>(product.weights);
  const Word* const end = panel + stored_words(product.compact, words) * product.sums.columns;
  const int64_t fetch_step =
      ceil_div(bytes_of(product.compact, kUnroll * kPanel), ceil_div(x.rows, kTileRows));
  alignas(64) std::array<float, kMaxKBlock * kPanel> widened;
  for_panels(
      words, product.sums.columns, [&](graph::Range depth, graph::Range outputs) PERCEPTA_LAMBDA {
        const Scalars k_block{reinterpret_cast<const Word*>(x.first.data) + depth.begin, x.rows,
                              words_in(x.stride, x.first.type)};
        const Word* const following =
            panel + stored_words(product.compact, depth.size) * outputs.size;
        const std::byte* const next =
            following < end ? reinterpret_cast<const std::byte*>(following) : product.next_weights;
        // The panels of the last K block share the fetching of the destination.
        const Matrix& to = product.destination;
        const auto share = [&](int64_t column) {
          return column * to.columns / product.sums.columns;
        };
        const Matrix wanted = to.part(
            {0, to.rows}, {share(outputs.begin), depth.end() == words ? share(outputs.size) : 0});
        if (product.compact != Compact::kNone) {
          const float* const scales = product.weight_scales;
          widen(product.compact, panel, depth.size, outputs.size,
                scales != nullptr ? scales + outputs.begin : nullptr, widened.data());
          panel = reinterpret_cast<const Word*>(widened.data());
        }
        with_vectors(outputs.size, [&](auto vectors) PERCEPTA_LAMBDA {
          multiply_panel<Dot, vectors>(k_block, panel, depth.size, depth.begin == 0,
                                       product.sums.first.floats() + outputs.begin,
                                       product.sums.stride, {next, fetch_step}, wanted);
        });
        panel = following;
      });
}

template <class Dot, bool kIsWeight>
float quantize(Row row, int64_t count, float* scratch, std::byte* out) {
  constexpr int64_t kValuesAhead = 2048;  // Often in the next row.
  Floats largest = all(0);
  typed(row, [&](const auto* values) PERCEPTA_LAMBDA {
    int64_t i = 0;
    for (; i + kRotationBlock <= count; i += kRotationBlock) {
      prefetch_row({row, 1, kRotationBlock, 1}, i + kValuesAhead);
      rotate_block<kRotationBlock>(values + i, kRotationBlock, scratch + i, largest);
    }
    if (i < count) rotate_block<kRotationBlock>(values + i, count - i, scratch + i, largest);
  });
  const int64_t padded = round_up(count, kRotationBlock);
  if constexpr (kIsWeight) allow_for_pairs<Dot>(scratch, padded, largest);
  return round_to_bytes(scratch, padded, largest, kIsWeight ? 0 : Dot::kOffset, out);
}

/// The weights' scale also undoes the growth of both sides in the Hadamard transform.
template <class Dot>
QuantizedWeights quantize_weights(Row row, int64_t count, float* scratch, std::byte* out) {
  const float scale = quantize<Dot, true>(row, count, scratch, out);
  const auto* const bytes = reinterpret_cast<const int8_t*>(out);
  return {scale / kRotationBlock,
          Dot::kOffset * std::accumulate(bytes, bytes + round_up(count, kRotationBlock), 0)};
}

template <class Dot>
constexpr Quantizer kInt8Table{kRotationBlock, 1 << 16, quantize<Dot, false>,
                               quantize_weights<Dot>};

const Quantizer& int8_quantizer_table() {
  return has_int8_dot() ? kInt8Table<NativeInt8Dot> : kInt8Table<PlainInt8Dot>;
}

template <class Dot>
double spin(int64_t rounds) {
  volatile Word unknown = 0x3F803F80;
  const Words operand = hn::Set(kWords, unknown);
  Tile<Dot, kTileRows, kTileVectors> tile;
  tile.each([&](Floats& sum, int, int64_t)
                PERCEPTA_LAMBDA { sum = floats_of(hn::Set(kWords, unknown)); });
  for (int64_t round = 0; round < rounds; ++round) {
    tile.each([&](Floats& sum, int, int64_t)
                  PERCEPTA_LAMBDA { sum = Dot::add(sum, operand, operand); });
  }
  tile.each([&](Floats& sum, int, int64_t)
                PERCEPTA_LAMBDA { unknown = hn::GetLane(bits_of(sum)); });
  return 2.0 * static_cast<double>(rounds) * kTileRows * kPanel * sizeof(Word) /
         sizeof(typename Dot::Element);
}

template <class Dot>
constexpr GemmKernels kTable{pack, multiply<Dot>, spin<Dot>};

const GemmKernels& f32_table() { return kTable<F32Dot>; }
const GemmKernels& bf16_table() {
  return active_isa() >= Isa::kAvx512Bf16 ? kTable<NativeBf16Dot> : kTable<EmulatedBf16Dot>;
}
const GemmKernels& int8_table() {
  return has_int8_dot() ? kTable<NativeInt8Dot> : kTable<PlainInt8Dot>;
}

}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const Quantizer& int8_quantizer() { return PERCEPTA_DISPATCH(int8_quantizer_table)(); }
const GemmKernels& f32_gemm() { return PERCEPTA_DISPATCH(f32_table)(); }
const GemmKernels& bf16_gemm() { return PERCEPTA_DISPATCH(bf16_table)(); }
const GemmKernels& int8_gemm() { return PERCEPTA_DISPATCH(int8_table)(); }
}  // namespace percepta::backends::cpu
#endif
