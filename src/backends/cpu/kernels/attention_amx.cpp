// Attention in bf16 on AMX, with one key in each lane.
//
// The exponentials take longer than either product, so they are spared all that they can be, and
// run while the next macro-tile of scores is multiplied. A query's running maximum comes from its
// first score, and is raised only if a weight comes out too large. Its total comes from a column of
// ones beside the values.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention_amx.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/amx-inl.h"
#include "backends/cpu/kernels/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {
#if HWY_TARGET == HWY_AVX3

using amx::kLine;
using amx::kMacroTileWords;
using amx::kTileWords;
using graph::Range;

/// A block of keys has this many groups of 32 at most, so that its weights stay in L1.
constexpr int64_t kMostGroups = 8;

/// Powers of two in bf16, within 0.7%, and 0.25% on average. While AMX runs, floats have only one
/// of their two ports, so a polynomial would take half as long again.
///
/// Adding 2^16 to an exponent leaves its whole part and seven bits of its fraction in the lower
/// half of the float, just where a bf16 has its own. A table then bends the fraction into a
/// mantissa.
class Powers {
 public:
  /// What is added to the exponent of a query's running maximum. Its weight is 2^-80, so that one
  /// of 2 or more, which a single bit betrays, is rare.
  static constexpr float kOrigin = 0x1p16F + 127 - 80;

  HWY_INLINE Powers() {
    static const std::array<uint8_t, 128> kMantissas = [] {
      std::array<uint8_t, 128> table{};
      for (int i = 0; i < 128; ++i) table[i] = std::lround(128 * std::exp2(i / 128.0)) - 128;
      return table;
    }();
    table_start_ = _mm512_loadu_si512(kMantissas.data());
    table_end_ = _mm512_loadu_si512(&kMantissas[64]);
  }

  /// Of shifted exponents. The first's go in the lower halves.
  HWY_INLINE Words of_pair(Floats first, Floats second) {
    const Words lower = bits_of(at_least(0x1p16F, first));
    const Words upper = bits_of(at_least(0x1p16F, second));
    seen_ = hn::Or3(seen_, lower, upper);
    const __m512i swap = _mm512_set4_epi32(0x0D0C0F0E, 0x09080B0A, 0x05040706, 0x01000302);
    const __m512i halves = _mm512_mask_shuffle_epi8(lower.raw, 0xCCCCCCCCCCCCCCCC, upper.raw, swap);
    __m512i mantissas = halves;
    asm("vpermi2b %2, %1, %0" : "+v"(mantissas) : "v"(table_start_), "v"(table_end_));
    constexpr int kFirstWhereThird = 0xE4;
    return Words{
        _mm512_ternarylogic_epi32(mantissas, halves, _mm512_set1_epi16(0x7F), kFirstWhereThird)};
  }

  /// False if any has been 2 or more, or NaN.
  HWY_INLINE bool were_in_range() const {
    const Words allowed = bits_of(all(0x1p16F + 128 - 0x1p-7F));
    return hn::AllTrue(kWords, hn::AndNot(allowed, seen_) == hn::Zero(kWords));
  }

 private:
  __m512i table_start_;
  __m512i table_end_;
  Words seen_ = hn::Zero(kWords);
};

/// A thread's scratch memory. The members are offsets in words, and a group is 32 keys.
///
///   keys [groups, 2, steps] | values [panels, groups] | weights [groups, 2], all in AMX tiles |
///   scores [2, 32, 32] | staging | tiles
///
/// Each tile of 32 queries holds:
///
///   queries [32, steps · 16] | outputs [32, panels · 16] | shifts [32]
///
/// A score times its factor, plus its query's shift, is what `Powers` takes.
struct AmxScratch {
  explicit AmxScratch(int64_t head_width)
      : steps(ceil_div(head_width, kAmxSide)),
        panels(head_width / kLanes + 1),
        outputs(kAmxSide * steps * kLanes),
        shifts(outputs + kAmxSide * panels * kLanes),
        tile_size(shifts + kAmxSide),
        values(kMostGroups * 2 * steps * kTileWords),
        weights(values + kMostGroups * panels * kTileWords),
        scores(weights + kMostGroups * 2 * kTileWords),
        staging(scores + 2 * kMacroTileWords),
        tiles(staging + steps * kTileWords) {}

  int64_t steps;   ///< Lines in a query or a key.
  int64_t panels;  ///< Of 16 values, with room for the ones.
  int64_t outputs, shifts, tile_size;
  int64_t values, weights, scores, staging, tiles;
};

class Attender {
 public:
  static int64_t scratch_bytes(int64_t queries, int64_t head_width, Size /*grid*/) {
    const AmxScratch layout(head_width);
    return (layout.tiles + ceil_div(queries, kAmxSide) * layout.tile_size) * sizeof(Word);
  }

  static void attend(const AttentionTask& task, std::byte* scratch) {
    const amx::Lease tiles;
    Attender(task, scratch).run();
  }

 private:
  Attender(const AttentionTask& task, std::byte* scratch)
      : task_(task),
        width_(task.q.columns),
        layout_(width_),
        factor_(score_factor(task_)),
        scratch_(reinterpret_cast<Word*>(scratch)) {}

  void run() {
    const int64_t all_groups = ceil_div(task_.k.rows, kAmxSide);
    const int64_t block = ceil_div(all_groups, ceil_div(all_groups, kMostGroups)) * kAmxSide;
    for (int64_t key = 0; key < task_.k.rows; key += block) {
      keys_ = {key, std::min(block, task_.k.rows - key)};
      groups_ = ceil_div(keys_.size, kAmxSide);
      load_keys();
      load_values();
      const int64_t calls = groups_ * ceil_div(task_.q.rows, kAmxSide);
      ahead_[0] = {after(task_.k, keys_, block), calls};
      ahead_[1] = {after(task_.v, keys_, block), calls};
      Word* state = scratch_ + layout_.tiles;
      for (int64_t row = 0; row < task_.q.rows; row += kAmxSide, state += layout_.tile_size)
        attend_block({{row, std::min(kAmxSide, task_.q.rows - row)}, state});
    }
  }

  bool is_first() const { return keys_.begin == 0; }
  bool is_last() const { return keys_.end() == task_.k.rows; }
  float* floats(int64_t offset) const { return reinterpret_cast<float*>(scratch_ + offset); }

  /// The rows that follow or, after the last, the first of the next head.
  Matrix after(const Matrix& matrix, Range rows, int64_t count) const {
    const int64_t first = rows.end() % matrix.rows;
    return matrix.part({first, std::min(count, matrix.rows - first)},
                       {first == 0 ? width_ : 0, width_});
  }

  /// Copies a query or a key, filled up to whole lines.
  HWY_INLINE void stage(Row row, int64_t position, Word* to) const {
    hn::StoreU(hn::Zero(kWords), kWords, to + (layout_.steps - 1) * kLanes);
    copy_rotated(elements<Bf16>(row), width_, task_.rotations, position,
                 reinterpret_cast<NativeBf16*>(to));
  }

  /// A group that reaches past the last key repeats it.
  void load_keys() const {
    const int64_t depth = layout_.steps * kLanes;
    Word* const staging = scratch_ + layout_.staging;
    for (int64_t first = 0; first < groups_ * kAmxSide; first += kLanes) {
      for (int64_t r = 0; r < kLanes; ++r) {
        const int64_t key = keys_.begin + std::min(first + r, keys_.size - 1);
        stage(task_.k.row(key), task_.first_key + key, staging + r * depth);
      }
      transpose(staging, depth, kLanes, depth, scratch_ + first * depth, kLanes);
    }
  }

  /// A word holds one column of two keys that are 16 apart. Past the last key, all are zero.
  void load_values() const {
    const Matrix block = task_.v.part(keys_);
    for (int64_t panel = 0; panel < layout_.panels; ++panel) {
      const int64_t left = width_ - panel * kLanes;
      const Part extent{std::min(left, kLanes)};
      const Words ones = bits_of(hn::IfThenElseZero(hn::Iota(kFloats, 0) == all(left), all(1)));
      const auto value = [&](int64_t key) PERCEPTA_LAMBDA {
        if (key >= block.rows) return hn::Zero(kWords);
        return hn::Or(
            bits_of(
                load(elements<Bf16>(block.first) + key * block.stride + panel * kLanes, extent)),
            ones);
      };
      Word* to = scratch_ + layout_.values + panel * groups_ * kTileWords;
      for (int64_t first = 0; first < block.rows; first += kAmxSide) {
        for (int64_t key = first; key < first + kLanes; ++key, to += kLanes)
          hn::StoreU(hn::Or(hn::ShiftRight<16>(value(key)), value(key + kLanes)), kWords, to);
      }
    }
  }

  void load_queries(const Queries& queries) const {
    const int64_t depth = layout_.steps * kLanes;
    for (int64_t r = 0; r < queries.rows.size; ++r) {
      const int64_t query = queries.rows.begin + r;
      stage(task_.q.row(query), task_.first_query + query, queries.state + r * depth);
    }
    std::fill(queries.state + queries.rows.size * depth, queries.state + layout_.outputs, 0);
  }

  /// Writes a group's scores, before their factor. It calls `meanwhile` between its instructions,
  /// 16 times or more.
  template <class Meanwhile>
  HWY_INLINE void score(const Queries& queries, int64_t group, float* scores,
                        const Meanwhile& meanwhile) const {
    const int64_t steps = layout_.steps;
    const int64_t stride = steps * kLine;
    const auto* rows = reinterpret_cast<const std::byte*>(queries.state);
    const Word* keys = scratch_ + group * 2 * steps * kTileWords;
    amx::clear_macro_tile();
    for (int64_t step = 0; step < steps; ++step, rows += kLine, keys += kTileWords) {
      amx::add_step<Bf16, amx::kStays, amx::kPasses>(
          {{rows, rows + kLanes * stride, stride}, keys, keys + steps * kTileWords}, meanwhile);
    }
    for (int64_t step = steps; step < 3; ++step)
      unrolled<4>([&](auto /*call*/) PERCEPTA_LAMBDA { meanwhile(); });
    amx::store_macro_tile(scores, kLanes, meanwhile);
  }

  /// Writes the weights of the block's keys, and returns whether all are in range.
  HWY_NOINLINE bool weigh(const Queries& queries, bool sets_shifts) {
    float* const shifts = queries.floats(layout_.shifts);
    float* scores = floats(layout_.scores);
    float* next_scores = scores + kMacroTileWords;
    Word* weights = scratch_ + layout_.weights;
    const Floats factor = all(factor_);
    Powers powers;
    int64_t row = 0;
    const auto weigh_two_rows = [&]() PERCEPTA_LAMBDA {
      if (row == kAmxSide) return;
      unrolled<2>([&](auto /*which*/) PERCEPTA_LAMBDA {
        const auto exponent = [&](int64_t column) PERCEPTA_LAMBDA {
          return hn::MulAdd(load(scores + row * kAmxSide + column), factor, all(shifts[row]));
        };
        hn::StoreU(powers.of_pair(exponent(0), exponent(kLanes)), kWords, weights + row * kLanes);
        ++row;
      });
    };
    score(queries, 0, scores, NoOp());
    for (int64_t r = 0; r < kAmxSide && sets_shifts; ++r)
      shifts[r] = Powers::kOrigin - scores[r * kAmxSide] * factor_;
    for (int64_t group = 1; group < groups_; ++group, weights += 2 * kTileWords, row = 0) {
      for (RowFetch& fetch : ahead_) fetch();
      score(queries, group, next_scores, weigh_two_rows);
      std::swap(scores, next_scores);
    }
    for (RowFetch& fetch : ahead_) fetch();
    while (row < kAmxSide) weigh_two_rows();
    return powers.were_in_range();
  }

  /// Makes each query's largest score in the block its running maximum, if that is higher.
  HWY_NOINLINE void raise_maxima(const Queries& queries) const {
    float* const scores = floats(layout_.scores);
    std::array<float, kAmxSide> highest;
    highest.fill(std::numeric_limits<float>::lowest());
    for (int64_t group = 0; group < groups_; ++group) {
      score(queries, group, scores, NoOp());
      for (int64_t r = 0; r < kAmxSide; ++r) {
        const Floats both =
            hn::Max(load(scores + r * kAmxSide), load(scores + r * kAmxSide + kLanes));
        highest[r] = std::max(highest[r], hn::GetLane(hn::MaxOfLanes(kFloats, both)));
      }
    }
    for (int64_t r = 0; r < kAmxSide; ++r) {
      float& shift = queries.floats(layout_.shifts)[r];
      const float lowered = std::min(shift, Powers::kOrigin - highest[r] * factor_);
      const Floats shrink = all(std::exp2(lowered - shift));
      shift = lowered;
      float* const sums = queries.floats(layout_.outputs) + r * layout_.panels * kLanes;
      for (int64_t c = 0; c < layout_.panels * kLanes && !is_first(); c += kLanes)
        store(load(sums + c) * shrink, sums + c);
    }
  }

  /// Adds the weighted values of one panel, or of two.
  template <int kPanels>
  HWY_INLINE void add_values(const Queries& queries, int64_t panel) const {
    const int64_t groups = groups_;
    const int64_t stride = layout_.panels * kLine;
    float* const corner = queries.floats(layout_.outputs) + panel * kLanes;
    const auto each_tile = [&](const auto& body) PERCEPTA_LAMBDA {
      unrolled<4>([&](auto tile) PERCEPTA_LAMBDA {
        if constexpr (tile % 2 < kPanels)
          body(tile, corner + tile / 2 * layout_.panels * kTileWords + tile % 2 * kLanes);
      });
    };
    if (is_first()) {
      amx::clear_macro_tile();
    } else {
      each_tile([&](auto tile, float* sums)
                    PERCEPTA_LAMBDA { amx::load_tile<tile>(sums, stride); });
    }
    const auto* weights = reinterpret_cast<const std::byte*>(scratch_ + layout_.weights);
    const Word* values = scratch_ + layout_.values + panel * groups * kTileWords;
    for (int64_t group = 0; group < groups;
         ++group, weights += kAmxSide * kLine, values += kTileWords)
      amx::add_step<Bf16, amx::kStays, amx::kPasses, kPanels>(
          {{weights, weights + kLanes * kLine, kLine}, values, values + groups * kTileWords});
    each_tile([&](auto tile, float* sums) PERCEPTA_LAMBDA { amx::store_tile<tile>(sums, stride); });
  }

  void finish(const Queries& queries) const {
    const Matrix out = task_.out.part(queries.rows);
    typed_target(out.first, [&](auto* to) PERCEPTA_LAMBDA {
      const float* sums = queries.floats(layout_.outputs);
      for (int64_t r = 0; r < out.rows; ++r, sums += layout_.panels * kLanes, to += out.stride) {
        const Floats scale = all(1 / sums[width_]);
        for_vectors(width_, [&](int64_t i, auto extent)
                                PERCEPTA_LAMBDA { store(load(sums + i) * scale, to + i, extent); });
      }
    });
  }

  void attend_block(const Queries& queries) {
    const bool ends_block = queries.rows.end() == task_.q.rows;
    const bool loads_next = ends_block ? is_last() : is_first();
    ahead_[2] = loads_next ? RowFetch(after(task_.q, queries.rows, kAmxSide), groups_) : RowFetch();
    ahead_[3] = is_last() ? RowFetch(task_.out.part(queries.rows), groups_) : RowFetch();
    if (is_first()) load_queries(queries);
    if (!weigh(queries, is_first())) {
      raise_maxima(queries);
      // Only a score that is not finite fails again, and the powers would lose it.
      if (!weigh(queries, false)) std::fill_n(floats(layout_.weights), 2 * kTileWords, NAN);
    }
    int64_t panel = 0;
    for (; panel + 2 <= layout_.panels; panel += 2) add_values<2>(queries, panel);
    if (panel < layout_.panels) add_values<1>(queries, panel);
    if (is_last()) finish(queries);
  }

  const AttentionTask& task_;
  const int64_t width_;
  const AmxScratch layout_;
  const float factor_;
  Word* const scratch_;
  Range keys_;  ///< The block in hand.
  int64_t groups_ = 0;
  std::array<RowFetch, 4> ahead_;  ///< Keys, values, queries and outputs.
};

const AttentionKernels* table() {
  // The CPUs with AMX have 2 MB of cache for each core.
  static constexpr AttentionKernels kTable{kAmxSide, 1100 << 10, 0, Attender::scratch_bytes,
                                           Attender::attend};
  return active_isa() == Isa::kAmx ? &kTable : nullptr;
}

#else
const AttentionKernels* table() { return nullptr; }
#endif
}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const AttentionKernels* amx_attention() { return PERCEPTA_DISPATCH(table)(); }
}  // namespace percepta::backends::cpu
#endif
