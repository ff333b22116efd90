// The register tile for Arm's matrix instructions, which multiply two rows by two columns, each two
// words deep.
#if defined(PERCEPTA_MATRIX_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_MATRIX_TILE_INL
#undef PERCEPTA_MATRIX_TILE_INL
#else
#define PERCEPTA_MATRIX_TILE_INL
#endif

#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

#if PERCEPTA_ARM64
struct MatrixBf16Dot : NativeBf16Dot {
  static constexpr bool kIsMatrix = true;
  static HWY_INLINE Floats add_square(Floats sums, Words rows, Words columns) {
    asm(PERCEPTA_ARM_EXTENSIONS "bfmmla %0.4s, %1.8h, %2.8h"
        : "+w"(sums.raw)
        : "w"(rows.raw), "w"(columns.raw));
    return sums;
  }
};

struct MatrixInt8Dot : NativeInt8Dot {
  static constexpr bool kIsMatrix = true;
  static HWY_INLINE Floats add_square(Floats sums, Words rows, Words columns) {
    asm(PERCEPTA_ARM_EXTENSIONS "smmla %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(rows.raw), "w"(columns.raw));
    return sums;
  }
};

/// Turns two rows of a panel, in place, into what `MatrixTile` reads: each output's two words side
/// by side.
inline void pair_up(Word* rows, int64_t outputs) {
  std::array<Word, 2 * kPanel> apart;
  std::copy_n(rows, 2 * outputs, apart.data());
  for (int64_t n = 0; n < outputs; ++n) {
    rows[2 * n] = apart[n];
    rows[2 * n + 1] = apart[outputs + n];
  }
}

template <class Dot, int kRows, int kVectors>
struct MatrixTile : Tile<Dot, kRows, kVectors> {
  using Tile<Dot, kRows, kVectors>::sums;

  HWY_INLINE MatrixTile() {}

  /// As `Tile`'s, for dense rows of `a`, and a panel whose rows are paired up but for an odd last.
  template <class Fetch>
  HWY_INLINE void multiply(const Scalars& a, int64_t first_row, const Word* panel,
                           int64_t panel_stride, int64_t depth, Fetch&& prefetch) {
    constexpr hn::Half<hn::ScalableTag<Word>> kTwoWords;
    const std::array<const Word*, kRows> rows = a.starts<kRows>(first_row);
    exchange_halves();
    int64_t k = 0;
    for (; k + 2 <= depth; k += 2, panel += 2 * panel_stride) {
      prefetch();
      prefetch();
      Words pairs[kRows / 2];
      unrolled<kRows / 2>([&](auto r) PERCEPTA_LAMBDA {
        pairs[r] = hn::Combine(kWords, hn::LoadU(kTwoWords, rows[2 * r + 1] + k),
                               hn::LoadU(kTwoWords, rows[2 * r] + k));
      });
      unrolled<2 * kVectors>([&](auto n) PERCEPTA_LAMBDA {
        const Words columns = hn::LoadU(kWords, panel + n * kLanes);
        unrolled<kRows / 2>([&](auto r) PERCEPTA_LAMBDA {
          Floats& square = sums[2 * r + n % 2][n / 2];
          square = Dot::add_square(square, pairs[r], columns);
        });
      });
    }
    exchange_halves();
    Tile<Dot, kRows, kVectors>::multiply({a.data + k, a.rows, a.row_stride}, first_row, panel,
                                         panel_stride, depth - k);
  }

 private:
  /// Makes two squares of the vectors of two rows, and the other way round.
  HWY_INLINE void exchange_halves() {
    unrolled<kRows / 2>([&](auto r) PERCEPTA_LAMBDA {
      unrolled<kVectors>([&](auto v) PERCEPTA_LAMBDA {
        const Floats top = sums[2 * r][v];
        const Floats bottom = sums[2 * r + 1][v];
        sums[2 * r][v] = hn::ConcatLowerLower(kFloats, bottom, top);
        sums[2 * r + 1][v] = hn::ConcatUpperUpper(kFloats, bottom, top);
      });
    });
  }
};

template <class Dot, int kRows, int kVectors>
using TileFor = std::conditional_t<Dot::kIsMatrix, MatrixTile<Dot, kRows, kVectors>,
                                   Tile<Dot, kRows, kVectors>>;
#else
template <class Dot, int kRows, int kVectors>
using TileFor = Tile<Dot, kRows, kVectors>;
#endif

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
