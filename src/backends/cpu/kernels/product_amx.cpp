// Matrix products on AMX. The weights of 32 outputs stay in the first cache, as far as they fit,
// while the rows stream past them from the second. They are stored by stretch of depth, then by
// strip of 16 outputs, then by word.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/product_amx.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/finisher-inl.h"
#include "backends/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {
#if HWY_TARGET == HWY_AVX3

using amx::kLine;
using amx::kSquareWords;
using amx::kTileWords;
using graph::Range;

/// So many steps of two strips fit the first cache.
constexpr int64_t kResidentSteps = 16;

/// Calls `body(steps)` for each stretch of a row of so many bytes.
template <class Body>
HWY_INLINE void for_stretches(int64_t row_bytes, const Body& body) {
  const int64_t steps = ceil_div(row_bytes, kLine);
  const int64_t stretch =
      row_bytes <= kAmxWholeRowBytes ? steps : ceil_div(steps, ceil_div(steps, kResidentSteps));
  for (int64_t first = 0; first < steps; first += stretch)
    body(Range{first, std::min(stretch, steps - first)});
}

void pack(const std::byte* weights, BlockShape shape, Type operands, std::byte* packed) {
  const int64_t row_bytes = shape.depth * bytes_of(operands);
  const int64_t words = row_bytes / sizeof(Word);
  const auto* const from = reinterpret_cast<const Word*>(weights);
  auto* to = reinterpret_cast<Word*>(packed);
  for_stretches(row_bytes, [&](Range steps) PERCEPTA_LAMBDA {
    const int64_t size = std::min(steps.end() * kLanes, words) - steps.begin * kLanes;
    for (int64_t n = 0; n < shape.outputs; n += kLanes, to += steps.size * kTileWords) {
      transpose(from + n * words + steps.begin * kLanes, words, kLanes, size, to, kLanes);
      std::fill(to + size * kLanes, to + steps.size * kTileWords, 0);
    }
  });
}

/// Some rows of x, over a stretch. They are shared evenly between the halves of the square; a
/// single row serves as both.
struct Band {
  HWY_INLINE Band(const Matrix& x, int64_t first_row, Range of_steps)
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

/// The work of one stretch.
struct Stretch {
  Range steps;
  const Word* weights;
  const Word* next_weights;
  const std::byte* next_rows;  ///< Null for rows that are taken whole, and so stay in the cache.
};

/// Draws the next strips of weights, and the next stretch of the rows, into the second cache. It is
/// called at each step, since a burst would hold up the tiles' loads.
class Fetcher {
 public:
  HWY_INLINE Fetcher(const Matrix& x, const Stretch& stretch, int64_t squares)
      : strip_step_(ceil_div(kTileWords, ceil_div(x.rows, kAmxSide))),
        rows_(stretch.next_rows),
        stride_(x.stride * bytes_of(x.first.type)),
        rows_a_square_(rows_ != nullptr ? ceil_div(kAmxSide, squares) : 0) {}

  HWY_INLINE void aim_at(const Word* left, const Word* right) {
    left_ = left;
    right_ = right;
    fetched_ = due_ = 0;
  }

  HWY_INLINE void operator()(int64_t step) {
    for (due_ += strip_step_; fetched_ < due_; fetched_ += kLanes) {
      amx::fetch(left_ + fetched_);
      amx::fetch(right_ + fetched_);
    }
    for (int64_t r = 0; r < rows_a_square_; ++r) amx::fetch(rows_ + r * stride_ + step * kLine);
  }

  HWY_INLINE void end_square() { rows_ += rows_a_square_ * stride_; }

 private:
  const Word* left_ = nullptr;
  const Word* right_ = nullptr;
  int64_t fetched_ = 0;
  int64_t due_ = 0;
  int64_t strip_step_;
  const std::byte* rows_;
  int64_t stride_;
  int64_t rows_a_square_;
};

template <class Element, class Finisher>
HWY_NOINLINE void multiply_stretch(const Product& product, const Stretch& stretch,
                                   Finisher finisher) {
  const Matrix& x = product.x;
  const int64_t steps = stretch.steps.size;
  const int64_t squares = ceil_div(product.sums.columns, kAmxSide);
  const int64_t rows_a_step = ceil_div(kAmxSide, steps);
  const auto strip_of = [&](const Word* weights, int64_t column) {
    return weights + column * steps * kLanes;
  };
  float* partial = product.sums.first.floats();
  alignas(64) std::array<float, kSquareWords> whole;
  Fetcher fetcher(x, stretch, squares);
  amx::Lease tiles;
  for (int64_t square = 0; square < squares; ++square) {
    const Strips strips(product, square);
    const Strips next(product, (square + 1) % squares);
    const Word* const next_weights = square + 1 < squares ? stretch.weights : stretch.next_weights;
    fetcher.aim_at(strip_of(next_weights, next.left), strip_of(next_weights, next.right));
    const Word* const left = strip_of(stretch.weights, strips.left);
    const Word* const right = strip_of(stretch.weights, strips.right);
    for (int64_t row = 0; row < x.rows; row += kAmxSide, partial += kSquareWords) {
      const Band band(x, row, stretch.steps);
      tiles.shape(band.half);
      if (stretch.steps.begin == 0) {
        amx::clear_square();
      } else {
        unrolled<4>([&](auto tile) PERCEPTA_LAMBDA {
          amx::load_tile<tile, amx::kPasses>(partial + tile * kTileWords);
        });
      }
      for (int64_t step = 0; step < steps; ++step) {
        const amx::Operands operands{step + 1 < steps ? band.at(step) : band.last,
                                     left + step * kTileWords, right + step * kTileWords};
        if (step < kResidentSteps) {
          amx::add_step<Element, amx::kPasses, amx::kStays>(operands);
        } else {
          amx::add_step<Element, amx::kPasses, amx::kPasses>(operands);
        }
        fetcher(step);
        finisher.finish(rows_a_step);
      }
      fetcher.end_square();
      if constexpr (std::is_same_v<Finisher, NoFinisher>) {
        unrolled<4>([&](auto tile)
                        PERCEPTA_LAMBDA { amx::store_tile<tile>(partial + tile * kTileWords); });
      } else {
        amx::store_square(whole.data(), band.rows.size - band.half);
        finisher.start(product, whole.data(), band.rows, strips);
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
  for_stretches(row_bytes, [&](Range steps) PERCEPTA_LAMBDA {
    const Word* const following = weights + steps.size * kLanes * product.sums.columns;
    const std::byte* const rows = product.x.first.data;
    if (steps.end() * kLine < row_bytes) {
      multiply_stretch<Element>(product, {steps, weights, following, rows + steps.end() * kLine},
                                NoFinisher());
      weights = following;
      return;
    }
    const Stretch last{steps, weights, reinterpret_cast<const Word*>(product.next_weights),
                       steps.begin > 0 ? rows : nullptr};
    const auto multiply_last = [&]<class Activate>(const Activate& activate) PERCEPTA_LAMBDA {
      if (product.destination.first.type == Type::kF32)
        return multiply_stretch<Element>(product, last,
                                         Finisher<Element, Activate, float>(activate));
      multiply_stretch<Element>(product, last, Finisher<Element, Activate, NativeBf16>(activate));
    };
    with_activation(product.epilogue.activation, multiply_last);
  });
}

template <class Element>
double spin(int64_t rounds) {
  const amx::Lease tiles;
  for (int64_t round = 0; round < rounds; ++round)
    unrolled<4>([](auto tile) PERCEPTA_LAMBDA { amx::add_product<Element, tile>(); });
  return 2.0 * static_cast<double>(rounds) * kSquareWords * kLine / sizeof(Element);
}

template <class Element>
constexpr ProductKernels kTable{pack, multiply<Element>, spin<Element>};

const ProductKernels* table(Precision precision) {
  if (active_isa() != Isa::kAmx || precision == Precision::kF32) return nullptr;
  return precision == Precision::kBf16 ? &kTable<Bf16> : &kTable<int8_t>;
}

#else
const ProductKernels* table(Precision /*precision*/) { return nullptr; }
#endif
}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const ProductKernels* amx_product_kernels(Precision precision) {
  return PERCEPTA_DISPATCH(table)(precision);
}
}  // namespace percepta::backends::cpu
#endif
