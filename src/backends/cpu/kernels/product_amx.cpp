// Matrix products on AMX. The weights of 32 outputs stay in the first cache, as far as they fit,
// while the rows stream past them from the second. They are stored by stretch of depth, then by
// strip of 16 outputs, then by word.
//
// The vector units would idle meanwhile, so each square's epilogue is spread over the steps of the
// next square.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/product_amx.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/amx-inl.h"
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

/// Where the two strips of a square start among the sums: side by side or, in a gated linear, some
/// values and their factors. A strip that has no neighbour serves as both.
struct Strips {
  HWY_INLINE Strips(const Product& product, int64_t square)
      : is_gated(product.epilogue.factor.first.data != nullptr),
        left(square * (is_gated ? kLanes : kAmxSide)),
        right(is_gated ? left + product.sums.columns / 2
                       : std::min(left + kLanes, product.sums.columns - kLanes)) {}

  bool is_gated;
  int64_t left;
  int64_t right;
};

/// What turns a vector of sums into values.
template <class Element>
struct Columns {
  HWY_INLINE Columns() {}
  HWY_INLINE Columns(const Scales& scales, const float* biases, int64_t first, int64_t count)
      : extent{std::clamp<int64_t>(count - first, 0, kLanes)},
        bias(biases != nullptr ? load(biases + first, extent) : all(0)) {
    if constexpr (std::is_same_v<Element, int8_t>) {
      scale = load(scales.of_columns + first);
      offset = hn::LoadU(kInts, scales.offsets + first);
    }
  }

  HWY_INLINE Floats values(const float* sums, const float* row_scale) const {
    if constexpr (std::is_same_v<Element, Bf16>) return load(sums) + bias;
    return hn::MulAdd(hn::ConvertTo(kFloats, ints_of(load(sums)) - offset), all(*row_scale) * scale,
                      bias);
  }

  Part extent{};
  Floats bias = all(0);
  Floats scale = all(0);
  Ints offset = hn::Zero(kInts);
};

/// Finishes a square of sums, a few rows at a time.
template <class Element, class Activate, class Target>
class Finisher {
 public:
  HWY_INLINE explicit Finisher(const Activate& activate) : activate_(activate) {}

  HWY_INLINE void start(const Product& product, const float* sums, Range rows,
                        const Strips& strips) {
    const Epilogue& epilogue = product.epilogue;
    const Matrix& out = product.destination;
    is_gated_ = strips.is_gated;
    left_ = {epilogue.scales, epilogue.bias, strips.left, out.columns};
    right_ = is_gated_ ? Columns<Element>(epilogue.factor_scales, epilogue.factor_bias, strips.left,
                                          out.columns)
                       : Columns<Element>(epilogue.scales, epilogue.bias, strips.left + kLanes,
                                          out.columns);
    sums_ = sums;
    end_ = sums + rows.size * kAmxSide;
    if constexpr (std::is_same_v<Element, int8_t>)
      row_scale_ = epilogue.scales.of_rows + rows.begin;
    target_ = reinterpret_cast<Target*>(out.row(rows.begin).data) + strips.left;
    target_stride_ = out.stride;
    residual_ = epilogue.residual.first.data != nullptr
                    ? epilogue.residual.row(rows.begin).floats() + strips.left
                    : nullptr;
    residual_stride_ = epilogue.residual.stride;
    fills_lines_ = residual_ == nullptr && right_.extent.count == kLanes &&
                   (reinterpret_cast<intptr_t>(target_) | out.stride * sizeof(Target)) % kLine == 0;
  }

  HWY_INLINE void finish(int64_t rows) {
    for (; rows > 0 && sums_ != end_; --rows) {
      const Floats left = activate_(left_.values(sums_, row_scale_));
      const Floats right = right_.values(sums_ + kLanes, row_scale_);
      if (is_gated_) {
        put(left * right, 0, left_.extent);
      } else {
        put_both(left, activate_(right));
      }
      sums_ += kAmxSide;
      if constexpr (std::is_same_v<Element, int8_t>) ++row_scale_;
      target_ += target_stride_;
      if (residual_ != nullptr) residual_ += residual_stride_;
    }
  }

 private:
  /// Whole lines go past the cache, which saves reading them first, and evicts no rows.
  HWY_INLINE void put_both(Floats left, Floats right) const {
    if (std::is_same_v<Target, NativeBf16> && fills_lines_) {
      __m512i line;
      asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(line) : "v"(left.raw), "v"(right.raw));
      return _mm512_stream_si512(reinterpret_cast<__m512i*>(target_), line);
    }
    put(left, 0, left_.extent);
    put(right, kLanes, right_.extent);
  }

  HWY_INLINE void put(Floats y, int64_t column, Part extent) const {
    // For the next strips. It is usually the residual too, which is overwritten.
    amx::fetch(target_ + kAmxSide + column);
    store(residual_ != nullptr ? y + load(residual_ + column, extent) : y, target_ + column,
          extent);
  }

  Activate activate_;
  Columns<Element> left_;
  Columns<Element> right_;
  bool is_gated_ = false;
  bool fills_lines_ = false;
  const float* sums_ = nullptr;
  const float* end_ = nullptr;
  const float* row_scale_ = nullptr;
  Target* target_ = nullptr;
  int64_t target_stride_ = 0;
  const float* residual_ = nullptr;
  int64_t residual_stride_ = 0;
};

/// The work of one stretch.
struct Stretch {
  Range steps;
  const Word* weights;
  /// What follows it. Rows that are taken whole stay in the cache, and have none.
  const Word* next_weights;
  const std::byte* next_rows;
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

/// For a stretch that is not the last.
struct NoFinisher {
  HWY_INLINE void finish(int64_t /*rows*/) {}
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
    with_activation(product.epilogue.activation, [&]<class Activate>(
                                                     const Activate& activate) PERCEPTA_LAMBDA {
      if (product.destination.first.type == Type::kF32)
        return multiply_stretch<Element>(product, last,
                                         Finisher<Element, Activate, float>(activate));
      multiply_stretch<Element>(product, last, Finisher<Element, Activate, NativeBf16>(activate));
    });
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
