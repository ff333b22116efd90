// Matrix products on AMX. The weights of 32 outputs stay in L1, as far as they fit,
// while the rows stream past them from L2. They are stored by K block, then by
// panel of 16 outputs, then by word.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm_amx.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/finisher-inl.h"
#include "backends/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {
#if HWY_TARGET == HWY_AVX3

using amx::kLine;
using amx::kMacroTileWords;
using amx::kTileWords;
using graph::Range;

/// So many steps of two panels fit L1.
constexpr int64_t kResidentSteps = 16;

/// Calls `body(steps)` for each K block of a row of so many bytes.
template <class Body>
HWY_INLINE void for_k_blocks(int64_t row_bytes, const Body& body) {
  const int64_t steps = ceil_div(row_bytes, kLine);
  const int64_t k_block =
      row_bytes <= kAmxWholeRowBytes ? steps : ceil_div(steps, ceil_div(steps, kResidentSteps));
  for (int64_t first = 0; first < steps; first += k_block)
    body(Range{first, std::min(k_block, steps - first)});
}

void pack(const std::byte* weights, BlockShape shape, Type operands, std::byte* packed) {
  const int64_t row_bytes = shape.depth * bytes_of(operands);
  const int64_t words = row_bytes / sizeof(Word);
  const auto* const from = reinterpret_cast<const Word*>(weights);
  auto* to = reinterpret_cast<Word*>(packed);
  for_k_blocks(row_bytes, [&](Range steps) PERCEPTA_LAMBDA {
    const int64_t size = std::min(steps.end() * kLanes, words) - steps.begin * kLanes;
    for (int64_t n = 0; n < shape.outputs; n += kLanes, to += steps.size * kTileWords) {
      transpose(from + n * words + steps.begin * kLanes, words, kLanes, size, to, kLanes);
      std::fill(to + size * kLanes, to + steps.size * kTileWords, 0);
    }
  });
}

/// Some rows of x, over a K block. They are shared evenly between the halves of the macro-tile; a
/// single row serves as both.
struct RowTile {
  HWY_INLINE RowTile(const Matrix& x, int64_t first_row, Range of_steps)
      : rows{first_row, std::min(kAmxSide, x.rows - first_row)},
        half(ceil_div<int64_t>(rows.size, 2)),
        steps(of_steps.size),
        first{x.row(rows.begin).data + of_steps.begin * kLine,
              x.row(rows.end() - half).data + of_steps.begin * kLine,
              x.stride * bytes_of(x.first.type)},
        last(at(steps - 1)) {
    // What follows a row may be NaN, which even a weight of zero would not cancel.
    const int64_t left = x.columns * bytes_of(x.first.type) - (of_steps.end() - 1) * kLine;
    if (left >= kLine) return;
    const Part words{left / int64_t{sizeof(Word)}};
    for (int64_t r = 0; r < rows.size; ++r)
      store(load(reinterpret_cast<const float*>(last.top + r * last.stride), words),
            &ends[r * kLanes]);
    const auto* const bytes = reinterpret_cast<const std::byte*>(ends.data());
    last = {bytes, bytes + (rows.size - half) * kLine, kLine};
  }

  HWY_INLINE amx::Rows at(int64_t step) const {
    return {first.top + step * kLine, first.bottom + step * kLine, first.stride};
  }

  Range rows;
  int64_t half;
  int64_t steps;
  amx::Rows first;
  amx::Rows last;
  alignas(64) std::array<float, kAmxSide * kLanes> ends;
};

/// The work of one K block.
struct KBlock {
  Range steps;
  const Word* weights;
  const Word* next_weights;
  const std::byte* next_rows;  ///< Null for rows that are taken whole, and so stay in the cache.
};

/// Draws the next panels of weights, and the next K block of the rows, into L2. It is
/// called at each step, since a burst would hold up the tiles' loads.
class Fetcher {
 public:
  HWY_INLINE Fetcher(const Matrix& x, const KBlock& k_block, int64_t macro_tiles)
      : panel_step_(ceil_div(kTileWords, ceil_div(x.rows, kAmxSide))),
        rows_(k_block.next_rows),
        stride_(x.stride * bytes_of(x.first.type)),
        rows_per_macro_tile_(rows_ != nullptr ? ceil_div(kAmxSide, macro_tiles) : 0) {}

  HWY_INLINE void aim_at(const Word* left, const Word* right) {
    left_ = left;
    right_ = right;
    fetched_ = due_ = 0;
  }

  HWY_INLINE void operator()(int64_t step) {
    for (due_ += panel_step_; fetched_ < due_; fetched_ += kLanes) {
      fetch_line(left_ + fetched_);
      fetch_line(right_ + fetched_);
    }
    for (int64_t r = 0; r < rows_per_macro_tile_; ++r)
      fetch_line(rows_ + r * stride_ + step * kLine);
  }

  HWY_INLINE void end_macro_tile() { rows_ += rows_per_macro_tile_ * stride_; }

 private:
  const Word* left_ = nullptr;
  const Word* right_ = nullptr;
  int64_t fetched_ = 0;
  int64_t due_ = 0;
  int64_t panel_step_;
  const std::byte* rows_;
  int64_t stride_;
  int64_t rows_per_macro_tile_;
};

template <class Element, class Finisher>
HWY_NOINLINE void multiply_k_block(const Product& product, const KBlock& k_block,
                                   Finisher finisher) {
  const Matrix& x = product.x;
  const int64_t steps = k_block.steps.size;
  const int64_t macro_tiles = ceil_div(product.sums.columns, kAmxSide);
  const int64_t rows_a_step = ceil_div(kAmxSide, steps);
  const auto panel_of = [&](const Word* weights, int64_t column) {
    return weights + column * steps * kLanes;
  };
  float* partial = product.sums.first.floats();
  alignas(64) std::array<float, kMacroTileWords> whole;
  Fetcher fetcher(x, k_block, macro_tiles);
  amx::Lease tiles;
  for (int64_t macro_tile = 0; macro_tile < macro_tiles; ++macro_tile) {
    const Panels panels(product, macro_tile);
    const Panels next(product, (macro_tile + 1) % macro_tiles);
    const Word* const next_weights =
        macro_tile + 1 < macro_tiles ? k_block.weights : k_block.next_weights;
    fetcher.aim_at(panel_of(next_weights, next.left), panel_of(next_weights, next.right));
    const Word* const left = panel_of(k_block.weights, panels.left);
    const Word* const right = panel_of(k_block.weights, panels.right);
    for (int64_t row = 0; row < x.rows; row += kAmxSide, partial += kMacroTileWords) {
      const RowTile row_tile(x, row, k_block.steps);
      tiles.shape(row_tile.half);
      if (k_block.steps.begin == 0) {
        amx::clear_macro_tile();
      } else {
        unrolled<4>([&](auto tile) PERCEPTA_LAMBDA {
          amx::load_tile<tile, amx::kPasses>(partial + tile * kTileWords);
        });
      }
      for (int64_t step = 0; step < steps; ++step) {
        const amx::Operands operands{step + 1 < steps ? row_tile.at(step) : row_tile.last,
                                     left + step * kTileWords, right + step * kTileWords};
        if (step < kResidentSteps) {
          amx::add_step<Element, amx::kPasses, amx::kStays>(operands);
        } else {
          amx::add_step<Element, amx::kPasses, amx::kPasses>(operands);
        }
        fetcher(step);
        finisher.finish(rows_a_step);
      }
      fetcher.end_macro_tile();
      if constexpr (std::is_same_v<Finisher, NoFinisher>) {
        unrolled<4>([&](auto tile)
                        PERCEPTA_LAMBDA { amx::store_tile<tile>(partial + tile * kTileWords); });
      } else {
        amx::store_macro_tile(whole.data(), row_tile.rows.size - row_tile.half);
        finisher.start(product, whole.data(), row_tile.rows, panels);
      }
    }
  }
  finisher.finish(kAmxSide);
  _mm_sfence();  // For the lines that went past the cache.
}

template <class Element>
void multiply(const Product& product) {
  const int64_t row_bytes = product.x.columns * sizeof(Element);
  const auto* weights = reinterpret_cast<const Word*>(product.weights);
  for_k_blocks(row_bytes, [&](Range steps) PERCEPTA_LAMBDA {
    const Word* const following = weights + steps.size * kLanes * product.sums.columns;
    const std::byte* const rows = product.x.first.data;
    if (steps.end() * kLine < row_bytes) {
      multiply_k_block<Element>(product, {steps, weights, following, rows + steps.end() * kLine},
                                NoFinisher());
      weights = following;
      return;
    }
    const KBlock last{steps, weights, reinterpret_cast<const Word*>(product.next_weights),
                      steps.begin > 0 ? rows : nullptr};
    const auto multiply_last = [&]<class Activate>(const Activate& activate) PERCEPTA_LAMBDA {
      if (product.destination.first.type == Type::kF32)
        return multiply_k_block<Element>(product, last,
                                         Finisher<Element, Activate, float>(activate));
      multiply_k_block<Element>(product, last, Finisher<Element, Activate, NativeBf16>(activate));
    };
    with_activation(product.epilogue.activation, multiply_last);
  });
}

template <class Element>
double spin(int64_t rounds) {
  const amx::Lease tiles;
  for (int64_t round = 0; round < rounds; ++round)
    unrolled<4>([](auto tile) PERCEPTA_LAMBDA { amx::add_product<Element, tile>(); });
  return 2.0 * static_cast<double>(rounds) * kMacroTileWords * kLine / sizeof(Element);
}

template <class Element>
constexpr GemmKernels kTable{pack, multiply<Element>, spin<Element>};

const GemmKernels* bf16_table() { return active_isa() == Isa::kAmx ? &kTable<Bf16> : nullptr; }
const GemmKernels* int8_table() { return active_isa() == Isa::kAmx ? &kTable<int8_t> : nullptr; }

#else
const GemmKernels* bf16_table() { return nullptr; }
const GemmKernels* int8_table() { return nullptr; }
#endif
}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const GemmKernels* amx_bf16_gemm() { return PERCEPTA_DISPATCH(bf16_table)(); }
const GemmKernels* amx_int8_gemm() { return PERCEPTA_DISPATCH(int8_table)(); }
}  // namespace percepta::backends::cpu
#endif
