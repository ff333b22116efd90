// Products in int16 for x86 without VNNI, by one level of Strassen's algorithm: seven products of
// halves in place of eight. In integers that wrap it is exact, so no row depends on another.
//
// Within a run, the halves are the even and the odd rows, the first and the second half of the
// depth, and the left and the right half of a double panel. A block of weights is stored by run,
// then by double panel, then by word.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm_strassen.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/spin-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {
#if PERCEPTA_X86

using Dot = StrassenInt16Dot;
using graph::Range;

constexpr int kProducts = 7;
constexpr int kTilePairs = Dot::kTileRows;
/// So many share one fetch of an operand into L1, which does not hold all seven.
constexpr size_t kTilesAtOnce = 3;
constexpr int64_t kHalfRun = Dot::kRunWords / 2;

/// Of a matrix's quarters, which are numbered in reading order: first + sign · second.
struct Operand {
  int first;
  int sign = 0;
  int second = 0;
};
constexpr std::array<Operand, kProducts> kOfRows{
    {{0, 1, 3}, {2, 1, 3}, {0}, {3}, {0, 1, 1}, {2, -1, 0}, {1, -1, 3}}};
constexpr std::array<Operand, kProducts> kOfWeights{
    {{0, 1, 3}, {0}, {1, -1, 3}, {2, -1, 0}, {3}, {0, 1, 1}, {2, 1, 3}}};

using Quarters = std::array<const Word*, 4>;

template <Operand kOperand>
HWY_INLINE Words operand_at(const Quarters& quarters, int64_t offset) {
  constexpr hn::ScalableTag<int16_t> kElements;
  const auto quarter = [&](int index) PERCEPTA_LAMBDA {
    return hn::BitCast(kElements, hn::LoadU(kWords, quarters[index] + offset));
  };
  const auto first = quarter(kOperand.first);
  if constexpr (kOperand.sign == 0) return hn::BitCast(kWords, first);
  const auto second = quarter(kOperand.second);
  return hn::BitCast(kWords, kOperand.sign > 0 ? first + second : first - second);
}

/// Calls `body(words)` for each run of a row, whose scales are not counted.
template <class Body>
HWY_INLINE void for_runs(int64_t depth, const Body& body) {
  for (int64_t first = 0; first < depth / 2; first += Dot::kRunWords)
    body(Range{first, std::min(Dot::kRunWords, depth / 2 - first)});
}

void pack(const std::byte* weights, BlockShape shape, Type /*operands*/, std::byte* packed) {
  const int64_t stride = with_scales<Dot>(shape.depth / 2);
  auto* to = reinterpret_cast<Word*>(packed);
  for_runs(shape.depth, [&](Range run) PERCEPTA_LAMBDA {
    const Word* const from = reinterpret_cast<const Word*>(weights) + with_scales<Dot>(run.begin);
    for (int64_t n = 0; n < shape.outputs; n += 2 * kPanel) {
      const int64_t outputs = std::min(2 * kPanel, shape.outputs - n);
      transpose(from + n * stride, stride, outputs, run.size + 1, to, outputs);
      to += outputs * (run.size + 1);
    }
  });
}

/// The operands that come from a tile's pairs of rows.
struct alignas(64) RowOperands {
  Word words[kProducts][kTilePairs][kHalfRun];
  Word own_terms[kProducts][kTilePairs];
  float scales[2 * kTilePairs];
};

/// Those that come from a double panel, each followed by where its columns' sums start.
struct alignas(64) WeightOperands {
  Word words[kProducts][(kHalfRun + 1) * kPanel];
};

template <int kVectors>
using Products = Word[kProducts][kTilePairs][kVectors * kLanes];

class Multiplier {
 public:
  static int64_t scratch_bytes(int64_t rows) {
    return sizeof(WeightOperands) + tiles_of(rows) * sizeof(RowOperands);
  }

  static void multiply(const Product& product) { Multiplier(product).run(); }

 private:
  static constexpr int64_t kRows = 2 * kTilePairs;
  static int64_t tiles_of(int64_t rows) { return ceil_div(rows, kRows); }

  explicit Multiplier(const Product& product)
      : product_(product),
        weights_(*reinterpret_cast<WeightOperands*>(product.scratch)),
        tiles_(reinterpret_cast<RowOperands*>(&weights_ + 1), tiles_of(product.x.rows)) {}

  void run() {
    const Matrix& x = product_.x;
    const int64_t outputs = product_.sums.columns;
    const int64_t calls = kProducts * ceil_div<int64_t>(std::ssize(tiles_), kTilesAtOnce);
    const auto* panel = reinterpret_cast<const Word*>(product_.weights);
    for_runs(x.columns, [&](Range run) PERCEPTA_LAMBDA {
      run_ = run;
      combine_rows();
      const bool is_last = 2 * run.end() == x.columns;
      const Range next_run{2 * with_scales<Dot>(run.end()), 2 * (Dot::kRunWords + 1)};
      rows_ahead_ = {is_last ? product_.destination : x.part({0, x.rows}, next_run),
                     calls * ceil_div(outputs, 2 * kPanel)};
      for (int64_t n = 0; n < outputs; n += 2 * kPanel) {
        const int64_t width = std::min(2 * kPanel, outputs - n);
        const Word* const following = panel + width * (run.size + 1);
        const void* const next = is_last && n + width == outputs
                                     ? static_cast<const void*>(product_.next_weights)
                                     : following;
        weights_ahead_ = {{static_cast<const float*>(next), Dot::kRunWords + 1, width, width},
                          calls};
        with_vectors<kOutputMultiple>(
            width / 2, [&](auto vectors) PERCEPTA_LAMBDA { multiply_panel<vectors>(panel, n); });
        panel = following;
      }
    });
  }

  HWY_NOINLINE void combine_rows() const {
    const Matrix x = product_.x;
    const int64_t half = run_.size / 2;
    const auto* const runs =
        reinterpret_cast<const Word*>(x.first.data) + with_scales<Dot>(run_.begin);
    int64_t row = 0;
    for (RowOperands& tile : tiles_) {
      for (int pair = 0; pair < kTilePairs; ++pair, row += 2) {
        // The last row stands in for those after it.
        const Word* const even = runs + std::min(row, x.rows - 1) * (x.stride / 2);
        const Word* const odd = runs + std::min(row + 1, x.rows - 1) * (x.stride / 2);
        const Quarters quarters{even, even + half, odd, odd + half};
        tile.scales[2 * pair] = std::bit_cast<float>(even[2 * half]);
        tile.scales[2 * pair + 1] = std::bit_cast<float>(odd[2 * half]);
        Ints terms[kProducts];
        unrolled<kProducts>([&](auto i) PERCEPTA_LAMBDA { terms[i] = hn::Zero(kInts); });
        for (int64_t k = 0; k < half; k += 2 * kLanes) {
          unrolled<kProducts>([&](auto i) PERCEPTA_LAMBDA {
            const Words first = operand_at<kOfRows[i]>(quarters, k);
            const Words second = operand_at<kOfRows[i]>(quarters, k + kLanes);
            hn::StoreU(first, kWords, &tile.words[i][pair][k]);
            hn::StoreU(second, kWords, &tile.words[i][pair][k + kLanes]);
            terms[i] += Dot::own_terms_of_steps(first, second);
          });
        }
        unrolled<kProducts>([&](auto i) PERCEPTA_LAMBDA {
          tile.own_terms[i][pair] = hn::GetLane(hn::SumOfLanes(kInts, terms[i]));
        });
      }
    }
  }

  template <int kVectors>
  HWY_NOINLINE void multiply_panel(const Word* panel, int64_t first_output) {
    constexpr int64_t kWidth = kVectors * kLanes;
    const int64_t half = run_.size / 2;
    const Word* const second_half = panel + half * 2 * kWidth;
    const Quarters quarters{panel, panel + kWidth, second_half, second_half + kWidth};
    unrolled<kProducts>([&](auto i) PERCEPTA_LAMBDA {
      combine_weights<kOfWeights[i], kVectors>(quarters, half, weights_.words[i]);
    });
    const Word* const scales = panel + run_.size * 2 * kWidth;
    Matrix sums = product_.sums.part({0, product_.sums.rows}, {first_output, 2 * kWidth});
    for (size_t first = 0; first < tiles_.size(); first += kTilesAtOnce) {
      const std::span tiles = tiles_.subspan(first, std::min(kTilesAtOnce, tiles_.size() - first));
      alignas(64) Products<kVectors> products[kTilesAtOnce];
      multiply_tiles<kVectors>(tiles, products);
      for (size_t t = 0; t < tiles.size(); ++t, sums.first = sums.row(kRows)) {
        if (run_.begin == 0) {
          add_to_sums<kVectors, true>(products[t], tiles[t].scales, scales, sums);
        } else {
          add_to_sums<kVectors, false>(products[t], tiles[t].scales, scales, sums);
        }
      }
    }
  }

  /// Writes `half` rows, and then where each column's sums start.
  template <Operand kOperand, int kVectors>
  static HWY_INLINE void combine_weights(const Quarters& quarters, int64_t half, Word* to) {
    constexpr int64_t kWidth = kVectors * kLanes;
    Ints origins[kVectors];
    unrolled<kVectors>([&](auto v) PERCEPTA_LAMBDA { origins[v] = hn::Zero(kInts); });
    for (int64_t k = 0; k < half; k += 2, to += 2 * kWidth) {
      unrolled<kVectors>([&](auto v) PERCEPTA_LAMBDA {
        const Words first = operand_at<kOperand>(quarters, k * 2 * kWidth + v * kLanes);
        const Words second = operand_at<kOperand>(quarters, (k + 1) * 2 * kWidth + v * kLanes);
        hn::StoreU(first, kWords, to + v * kLanes);
        hn::StoreU(second, kWords, to + kWidth + v * kLanes);
        origins[v] -= Dot::own_terms(first, second);
      });
    }
    unrolled<kVectors>([&](auto v) PERCEPTA_LAMBDA {
      hn::StoreU(hn::BitCast(kWords, origins[v]), kWords, to + v * kLanes);
    });
  }

  template <int kVectors>
  HWY_NOINLINE void multiply_tiles(std::span<const RowOperands> tiles,
                                   Products<kVectors>* products) {
    constexpr int64_t kWidth = kVectors * kLanes;
    // The rounding changes nothing, but lets the compiler drop the tile's loop for a remainder.
    const int64_t depth = run_.size / 2 / kUnrolledWords<Dot> * kUnrolledWords<Dot>;
    for (int i = 0; i < kProducts; ++i) {
      rows_ahead_();
      weights_ahead_();
      const Word* const weights = weights_.words[i];
      for (size_t t = 0; t < tiles.size(); ++t) {
        Tile<Dot, kTilePairs, kVectors> tile;
        tile.each([&](Floats& sum, int r, int64_t c) PERCEPTA_LAMBDA {
          sum = floats_of(hn::LoadU(kWords, weights + depth * kWidth + c) -
                          hn::Set(kWords, tiles[t].own_terms[i][r]));
        });
        tile.multiply({tiles[t].words[i][0], kTilePairs, kHalfRun}, 0, weights, kWidth, depth);
        tile.each([&](Floats& sum, int r, int64_t c)
                      PERCEPTA_LAMBDA { hn::StoreU(bits_of(sum), kWords, &products[t][i][r][c]); });
      }
    }
  }

  template <int kVectors, bool kIsFirst>
  static HWY_INLINE void add_to_sums(const Products<kVectors>& products, const float* row_scales,
                                     const Word* column_scales, const Matrix& sums) {
    constexpr int64_t kWidth = kVectors * kLanes;
    const int64_t stride = sums.stride;
    float* even = sums.first.floats();
    for (int pair = 0; pair < kTilePairs; ++pair, even += 2 * stride) {
      const auto add = [&](Words integers, int row, int64_t c) PERCEPTA_LAMBDA {
        float* const to = even + row * stride + c;
        const Floats value = hn::ConvertTo(kFloats, hn::BitCast(kInts, integers)) *
                             floats_of(hn::LoadU(kWords, column_scales + c));
        store(hn::MulAdd(value, all(row_scales[2 * pair + row]), kIsFirst ? all(0) : load(to)), to);
      };
      for (int64_t c = 0; c < kWidth; c += kLanes) {
        Words m[kProducts];
        unrolled<kProducts>(
            [&](auto i) PERCEPTA_LAMBDA { m[i] = hn::LoadU(kWords, &products[i][pair][c]); });
        add(m[0] + m[3] - m[4] + m[6], 0, c);
        add(m[2] + m[4], 0, kWidth + c);
        add(m[1] + m[3], 1, c);
        add(m[0] - m[1] + m[2] + m[5], 1, kWidth + c);
      }
    }
  }

  const Product& product_;
  WeightOperands& weights_;
  const std::span<RowOperands> tiles_;
  Range run_;  ///< The one in hand, in words.
  RowFetch rows_ahead_;
  RowFetch weights_ahead_;
};

/// An operation is counted as it would be without Strassen's saving.
double spin_halves(int64_t rounds) { return spin<Dot>(rounds) * 8 / kProducts; }

const GemmKernels* table() {
  static constexpr GemmKernels kTable{pack, Multiplier::multiply, spin_halves,
                                      Multiplier::scratch_bytes, 2 * kOutputMultiple};
  return has_integer_dot() ? nullptr : &kTable;
}

#else
const GemmKernels* table() { return nullptr; }
#endif
}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const GemmKernels* strassen_gemm() { return PERCEPTA_DISPATCH(table)(); }
}  // namespace percepta::backends::cpu
#endif
