// The register tile behind every matrix product, in linears and in attention alike: a few rows of
// broadcast words against a panel of vectors.
#if defined(PERCEPTA_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_TILE_INL
#undef PERCEPTA_TILE_INL
#else
#define PERCEPTA_TILE_INL
#endif

#include <algorithm>
#include <utility>

#include "backends/cpu/kernels/integer_dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

inline constexpr int kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
inline constexpr int64_t kPanel = kTileVectors * kLanes;
/// A step of the smaller tile is so short that the loop's own instructions would hold it back.
template <class Dot>
inline constexpr int kUnrolledWords =
    Dot::kHasMultipliers ? 8 : std::max(HWY_TARGET == HWY_AVX2 ? 4 : 1, Dot::kStepWords);

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

template <class Indices>
struct Unrolled;
template <int... kIndices>
struct Unrolled<std::integer_sequence<int, kIndices...>> {
  template <class Body>
  HWY_INLINE void operator()([[maybe_unused]] const Body& body) const {
    (body(Constant<kIndices>()), ...);
  }
};

/// `unrolled<n>(body)` calls `body(i)` for each i below n, with i known to the compiler, so that
/// what it indexes can live in registers. It is one function deep because GCC optimises the inlined
/// code again at each level.
template <int kCount>
inline constexpr Unrolled<std::make_integer_sequence<int, kCount>> unrolled;

/// The most rows that `for_tiles` covers when asked for `rows`.
constexpr int64_t tiled_rows(int64_t rows) { return round_up(rows, 4); }

/// Calls `body(first row, row count)` for tiles of the dot's height, and then of four rows. Fewer
/// could not keep the FMA units busy.
template <class Dot, class Body>
HWY_INLINE void for_tiles(int64_t rows, const Body& body) {
  const int64_t end = std::max<int64_t>(4, round_up(rows, 2));
  int64_t row = 0;
  if constexpr (Dot::kTileRows > 4) {
    int64_t taller = end;
    while (taller > 0 && taller % Dot::kTileRows != 0) taller -= 4;
    for (; row < taller; row += Dot::kTileRows) body(row, Constant<Dot::kTileRows>());
  }
  for (; row < end; row += 4) body(row, Constant<4>());
}

/// Calls `body` with the number of vectors that hold `columns`, rounded up to `kMultiple`, which is
/// at most a panel. Each number that can occur is compiled apart.
template <int64_t kMultiple = 4, class Body>
HWY_INLINE void with_vectors(int64_t columns, const Body& body) {
  unrolled<kTileVectors>([&](auto v) PERCEPTA_LAMBDA {
    if constexpr ((v + 1) * kLanes % kMultiple == 0) {
      if (ceil_div(round_up(columns, kMultiple), kLanes) == v + 1) body(Constant<v + 1>());
    }
  });
}

/// Words that are broadcast: word k of row r is at data[r · row_stride + k · step].
struct Scalars {
  const Word* data;
  int64_t rows;  ///< A tile that reaches further repeats the last.
  int64_t row_stride;
  int64_t step = 1;

  template <int kRows>
  HWY_INLINE std::array<const Word*, kRows> starts(int64_t first_row) const {
    std::array<const Word*, kRows> result;
    PERCEPTA_UNROLL
    for (int r = 0; r < kRows; ++r)
      result[r] = data + std::min(first_row + r, rows - 1) * row_stride;
    return result;
  }
};

/// Memory that is drawn into the cache as a side effect of multiplying.
struct Prefetch {
  const std::byte* next;
  int64_t step;

  HWY_INLINE void operator()() {
    fetch_line(next);
    next += step;
  }
};

/// For rows that lie too far apart for the CPU to foresee. One past the end does no harm.
template <bool kToWrite = false>
HWY_INLINE void prefetch_row(const Matrix& rows, int64_t index) {
  const int64_t bytes = rows.columns * bytes_of(rows.first.type);
  const std::byte* const row = rows.row(index).data;
  for (int64_t i = 0; i < bytes; i += 64) prefetch_line<kToWrite>(row + i);
  prefetch_line<kToWrite>(row + bytes - 1);
}

/// Draws rows that lie far apart into the cache, in so many calls.
class RowFetch {
 public:
  RowFetch() = default;
  RowFetch(const Matrix& rows, int64_t calls)
      : next_(rows.first.data),
        left_(rows.rows),
        share_(ceil_div(rows.rows, calls)),
        bytes_(rows.columns * bytes_of(rows.first.type)),
        stride_(rows.stride * bytes_of(rows.first.type)) {}

  HWY_INLINE void operator()() {
    for (int64_t count = std::min(share_, left_); count > 0; --count, --left_, next_ += stride_) {
      for (int64_t i = 0; i < bytes_; i += 64) fetch_line(next_ + i);
      fetch_line(next_ + bytes_ - 1);
    }
  }

 private:
  const std::byte* next_ = nullptr;
  int64_t left_ = 0;
  int64_t share_ = 0;
  int64_t bytes_ = 0;
  int64_t stride_ = 0;
};

struct NoOp {
  HWY_INLINE void operator()() const {}
};

template <class Dot, int kRows, int kVectors>
struct Tile {
  Floats sums[kRows][kVectors];  // std::array would drop the vector attributes.

  /// An implicit one would lack the target attribute that NEON's vectors need.
  HWY_INLINE Tile() {}

  /// Calls `body(sum, row, column)` for each vector.
  template <class Body>
  HWY_INLINE void each(const Body& body) {
    PERCEPTA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      PERCEPTA_UNROLL
      for (int v = 0; v < kVectors; ++v) body(sums[r][v], r, v * kLanes);
    }
  }

  /// Adds the rows of `a` from `first_row` on, times `depth` rows of `panel`, which are whole
  /// steps.
  template <class Fetch = NoOp>
  HWY_INLINE void multiply(const Scalars& a, int64_t first_row, const Word* panel,
                           int64_t panel_stride, int64_t depth, Fetch&& prefetch = {}) {
    constexpr int kStep = Dot::kStepWords;
    const std::array<const Word*, kRows> rows = a.starts<kRows>(first_row);
    int64_t k = 0;
    const auto step = [&]() PERCEPTA_LAMBDA {
      Words b[kStep][kVectors];
      PERCEPTA_UNROLL
      for (int i = 0; i < kStep * kVectors; ++i) {
        b[i / kVectors][i % kVectors] =
            hn::LoadU(kWords, panel + i / kVectors * panel_stride + i % kVectors * kLanes);
      }
      PERCEPTA_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Words first = hn::Set(kWords, rows[r][k]);
        [[maybe_unused]] const Words second = hn::Set(kWords, rows[r][k + (kStep - 1) * a.step]);
        if constexpr (requires { Dot::add_to_row(sums[r], first, second, b); }) {
          Dot::add_to_row(sums[r], first, second, b);
          continue;
        }
        PERCEPTA_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          Floats& sum = sums[r][v];
          if constexpr (kStep == 1) {
            sum = Dot::add(sum, first, b[0][v]);
          } else if constexpr (!Dot::kHasMultipliers) {
            sum = Dot::add(sum, first, second, b[0][v], b[1][v]);
          } else {
            sum = Dot::add(sum, first, second, b[0][v], b[1][v],
                           panel + kStep * panel_stride + v * kLanes);
          }
        }
      }
      k += kStep * a.step;
      panel += with_multipliers<Dot>(kStep) * panel_stride;
    };
    constexpr int kUnrolled = kUnrolledWords<Dot>;
    for (int64_t left = depth % kUnrolled; left > 0; left -= kStep) step();
    for (int64_t left = depth / kUnrolled; left > 0; --left) {
      prefetch();
      PERCEPTA_UNROLL
      for (int i = 0; i < kUnrolled / kStep; ++i) step();
    }
  }
};

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
