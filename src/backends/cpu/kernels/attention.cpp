// Attention in f32 and bf16.
//
// Scores go from registers straight through the exponential, before the block's largest is known.
// So the running maximum that is subtracted is lazy: it starts as the largest of a query's first
// few scores. Floats have range enough for that to be far off; a block of keys whose weights do
// come out too large is done again with the maximum raised.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kKeyBlock = 96;
constexpr float kLargestWeight = 0x1p60F;
/// Finite, so that it can be subtracted from a hidden key's score.
constexpr float kLowestScore = std::numeric_limits<float>::lowest();

template <class Element>
Element one() {
  if constexpr (std::is_same_v<Element, Bf16>)
    return to_bf16(1);
  else
    return 1;
}

/// A thread's scratch memory. The members are offsets in words, and Q is kPanel, a tile of queries.
///
///   keys [kKeyBlock, depth] | values [kKeyBlock, stride] | weights [kKeyBlock, Q] | staging |
///   tiles
///
/// Each tile holds, transposed:
///
///   queries [depth, Q] | outputs [head width, Q] | maxima [Q] | totals [Q] | positions [grid, Q]
struct FloatScratch {
  FloatScratch(int64_t head_width, Size grid, int64_t per_word)
      : depth(ceil_div(head_width, per_word)),
        stride(round_up(head_width, 4)),
        outputs(depth * kPanel),
        maxima(outputs + tiled_rows(head_width) * kPanel),
        totals(maxima + kPanel),
        positions(totals + kPanel),
        tile_size(positions + (grid.width + grid.height) * kPanel),
        values(round_up(kKeyBlock * depth + kLanes, kPanel)),
        weights(values + round_up(kKeyBlock * stride + kLanes, kPanel)),
        staging(weights + kKeyBlock * kPanel),
        tiles(staging + kPanel * std::max<int64_t>(stride + 1, OneWord::kTileRows)) {}

  int64_t depth;   ///< Words in a query or a key.
  int64_t stride;  ///< Of rows of values, and of staged rows.
  int64_t outputs, maxima, totals, positions, tile_size;
  int64_t values, weights, staging, tiles;
};

template <class Dot>
class Attender {
 public:
  using Element = typename Dot::Element;
  static constexpr int64_t kPerWord = sizeof(Word) / sizeof(Element);

  static int64_t scratch_bytes(int64_t queries, int64_t head_width, Size grid) {
    const FloatScratch layout(head_width, grid, kPerWord);
    return (layout.tiles + ceil_div(queries, kPanel) * layout.tile_size) * sizeof(Word);
  }

  static void attend(const AttentionTask& task, std::byte* scratch) {
    Attender(task, scratch).run();
  }

 private:
  Attender(const AttentionTask& task, std::byte* scratch)
      : task_(task),
        width_(task.q.columns),
        layout_(width_, task.grid, kPerWord),
        factor_(score_factor(task_)),
        scratch_(reinterpret_cast<Word*>(scratch)) {}

  void run() {
    if (task_.grid.width > 0) find_position_terms();
    each_tile([&](const Queries& queries) PERCEPTA_LAMBDA {
      load_queries(task_.q, task_.rotations, queries);
      std::fill(queries.floats(layout_.outputs), queries.floats(layout_.positions), 0.0F);
      std::fill_n(queries.floats(layout_.maxima), kPanel, kLowestScore);
    });
    // The blocks lie alike in every task of a segment, so that the sums round alike too.
    const graph::Range seen = visible_keys({0, task_.q.rows});
    for (int64_t key = seen.begin / kKeyBlock * kKeyBlock; key < seen.end(); key += kKeyBlock) {
      keys_ = {key, std::min(kKeyBlock, task_.k.rows - key)};
      load_keys();
      load_values();
      ahead_ = {task_, keys_, kKeyBlock};
      each_tile([&](const Queries& queries) PERCEPTA_LAMBDA {
        const graph::Range own = visible_keys(queries.rows);
        if (own.begin >= keys_.end() || own.end() <= keys_.begin) return;
        adjusts_ = task_.soft_cap > 0 ||
                   visible_keys({queries.rows.begin, 1}).end() < keys_.end() ||
                   visible_keys({queries.rows.end() - 1, 1}).begin > keys_.begin;
        with_vectors(queries.rows.size,
                     [&](auto vectors) PERCEPTA_LAMBDA { attend_block<vectors>(queries); });
      });
    }
    each_tile([&](const Queries& queries) PERCEPTA_LAMBDA {
      write_outputs(queries.state + layout_.outputs, queries.floats(layout_.totals),
                    scratch_ + layout_.staging, task_.out.part(queries.rows));
    });
  }

  template <class Body>
  HWY_INLINE void each_tile(const Body& body) const {
    for_queries(task_.q.rows, scratch_ + layout_.tiles, layout_.tile_size, body);
  }

  /// Both count from the task's first.
  graph::Range visible_keys(graph::Range queries) const {
    return task_.band.visible({task_.first_query - task_.first_key + queries.begin, queries.size},
                              {0, task_.k.rows});
  }

  /// Calls `body` with a pointer to the row's elements. The f32 kernels also take rows of bf16,
  /// which they widen: that is faster than emulating the products of bf16.
  template <class Body>
  static HWY_INLINE void with_elements(Row row, const Body& body) {
    if constexpr (std::is_same_v<Element, float>) {
      typed(row, body);
    } else {
      body(elements<Element>(row));
    }
  }

  /// Copies `rows` densely, each filled up to whole words.
  void stage(const Matrix& rows, const graph::Rotations* rotations, int64_t first_position,
             Word* to) const {
    for (int64_t r = 0; r < rows.rows; ++r, to += layout_.depth) {
      prefetch_row(rows, r + kRowsAhead);
      to[layout_.depth - 1] = 0;
      with_elements(rows.row(r), [&](const auto* from) PERCEPTA_LAMBDA {
        copy_rotated(from, width_, rotations, first_position + r, reinterpret_cast<Element*>(to));
      });
    }
  }

  void load_queries(const Matrix& q, const graph::Rotations* rotations,
                    const Queries& queries) const {
    Word* const staging = scratch_ + layout_.staging;
    stage(q.part(queries.rows), rotations, task_.first_query + queries.rows.begin, staging);
    if (queries.rows.size < kPanel) std::fill_n(queries.state, layout_.outputs, 0);
    transpose(staging, layout_.depth, queries.rows.size, layout_.depth, queries.state, kPanel);
  }

  /// A tile that reaches past the last key repeats it, but does not count it again.
  void load_keys() {
    stage(task_.k.part(keys_), task_.rotations, task_.first_key + keys_.begin, scratch_);
    counted_ = {};
    std::fill_n(counted_.begin(), keys_.size, one<Element>());
  }

  /// In bf16, a word holds one column of two keys.
  void load_values() const {
    auto* to = reinterpret_cast<float*>(scratch_ + layout_.values);
    for (int64_t key = keys_.begin; key < keys_.end(); key += kPerWord, to += layout_.stride) {
      const bool paired = key + 1 < keys_.end();
      with_elements(task_.v.row(key), [&](const auto* first) PERCEPTA_LAMBDA {
        for_vectors(width_, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
          Floats word = load(first + i, extent);
          if constexpr (kPerWord == 2) {
            const Floats second = paired ? load(first + task_.v.stride + i, extent) : all(0);
            word = floats_of(hn::Or(hn::ShiftRight<16>(bits_of(word)), bits_of(second)));
          }
          store(word, to + i);
        });
      });
    }
  }

  /// For each query, what it adds for each column and each line of the grid that a key may be in.
  void find_position_terms() const {
    const Size grid = task_.grid;
    const int64_t across = 2 * grid.width - 1;
    auto* const products = reinterpret_cast<float*>(scratch_ + layout_.weights);
    each_tile([&](const Queries& queries) PERCEPTA_LAMBDA {
      load_queries(task_.position_q, nullptr, queries);
      std::fill(queries.floats(layout_.positions), queries.floats(layout_.tile_size), 0.0F);
    });
    // A band, which only a grid of one line may have, hides the keys at all but a few distances.
    const int64_t end_of_table =
        std::min(task_.table.rows, int64_t{grid.width} + task_.band.before);
    for (int64_t first = std::max<int64_t>(0, int64_t{grid.width} - 1 - task_.band.after);
         first < end_of_table; first += kKeyBlock) {
      const int64_t count = std::min(kKeyBlock, end_of_table - first);
      stage(task_.table.part({first, count}), nullptr, 0, scratch_);
      each_tile([&](const Queries& queries) PERCEPTA_LAMBDA {
        for_tiles<Dot>(count, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
          Tile<Dot, rows, kTileVectors> tile;
          tile.each([](Floats& sum, int, int64_t) PERCEPTA_LAMBDA { sum = all(0); });
          tile.multiply({scratch_, count, layout_.depth}, row, queries.state, kPanel,
                        layout_.depth);
          tile.each([&](Floats& sum, int r, int64_t c)
                        PERCEPTA_LAMBDA { store(sum, products + (row + r) * kPanel + c); });
        });
        for (int64_t lane = 0; lane < queries.rows.size; ++lane) {
          // Table row `nearest` - i serves the keys of column or line i.
          const auto unskew = [&](int64_t nearest, int64_t size, float* terms) {
            const int64_t end = std::min(size, nearest - first + 1);
            for (int64_t i = std::max<int64_t>(0, nearest - first - count + 1); i < end; ++i) {
              terms[i * kPanel + lane] = products[(nearest - i - first) * kPanel + lane];
            }
          };
          const int64_t place = task_.first_query - task_.first_key + queries.rows.begin + lane;
          float* const terms = queries.floats(layout_.positions);
          unskew(place % grid.width + grid.width - 1, grid.width, terms);
          if (grid.height == 1) continue;
          unskew(across + place / grid.width + grid.height - 1, grid.height,
                 terms + grid.width * kPanel);
        }
      });
    }
  }

  /// Applies the soft cap and the band to `scores`, [keys, kPanel], from the block's key `first`
  /// on.
  HWY_NOINLINE void adjust(float* scores, const Queries& queries, int64_t first, int keys) const {
    const float cap = task_.soft_cap / task_.scale;
    for (int r = 0; r < keys; ++r, scores += kPanel) {
      const int64_t key = task_.first_key + keys_.begin + std::min(first + r, keys_.size - 1);
      const int64_t own_lane = key - task_.first_query - queries.rows.begin;
      const Floats first_lane = all(static_cast<float>(own_lane - task_.band.after));
      const Floats last_lane = all(static_cast<float>(own_lane + task_.band.before));
      for (int64_t c = 0; c < queries.rows.size; c += kLanes) {
        Floats score = load(scores + c);
        if (cap > 0) score = all(cap) * precise_tanh(score * all(1 / cap));
        const Floats lane = hn::Iota(kFloats, static_cast<float>(c));
        const auto is_hidden = hn::Or(lane<first_lane, lane> last_lane);
        store(hn::IfThenElse(is_hidden, all(-INFINITY), score), scores + c);
      }
    }
  }

  /// Calls `use(tile, first key, key count)` with the scores, before their factor, of the block's
  /// first keys.
  template <int kVectors, class Use>
  HWY_INLINE void for_scores(const Queries& queries, int64_t keys, const Use& use) const {
    const Scalars block{scratch_, keys, layout_.depth};
    const int across = task_.grid.width;
    const float* const terms = queries.floats(layout_.positions);
    for_tiles<Dot>(keys, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
      Tile<Dot, rows, kVectors> tile;
      if (across == 0) {
        tile.each([](Floats& sum, int, int64_t) PERCEPTA_LAMBDA { sum = all(0); });
      } else {
        tile.each([&](Floats& sum, int r, int64_t c) PERCEPTA_LAMBDA {
          const auto key = static_cast<int>(keys_.begin + std::min(row + r, keys - 1));
          sum = load(terms + key % across * kPanel + c) +
                load(terms + (across + key / across) * kPanel + c);
        });
      }
      tile.multiply(block, row, queries.state, kPanel, block.row_stride);
      if (adjusts_) [[unlikely]] {
        auto* const spilled = reinterpret_cast<float*>(scratch_ + layout_.staging);
        tile.each([&](Floats& sum, int r, int64_t c)
                      PERCEPTA_LAMBDA { store(sum, spilled + r * kPanel + c); });
        adjust(spilled, queries, row, rows);
        tile.each([&](Floats& sum, int r, int64_t c)
                      PERCEPTA_LAMBDA { sum = load(spilled + r * kPanel + c); });
      }
      use(tile, row, rows);
    });
  }

  /// Raises each query's running maximum to its largest score among the block's first `keys`.
  template <int kVectors>
  HWY_NOINLINE void raise_maxima(const Queries& queries, int64_t keys) const {
    std::array<float, kPanel> highest;
    highest.fill(-INFINITY);
    for_scores<kVectors>(queries, keys, [&](auto& tile, int64_t, auto) PERCEPTA_LAMBDA {
      tile.each([&](Floats& sum, int, int64_t c)
                    PERCEPTA_LAMBDA { store(hn::Max(sum, load(&highest[c])), &highest[c]); });
    });
    for (int64_t c = 0; c < kVectors * kLanes; c += kLanes) {
      float* const maximum = queries.floats(layout_.maxima) + c;
      const Floats candidate = load(&highest[c]) * all(factor_);
      const Floats raised = hn::Max(candidate, load(maximum));
      if (keys_.begin == 0) {
        store(raised, maximum);
        continue;
      }
      const Floats shrink = power_of_two(load(maximum) - raised);
      const auto rescale = [&](float* at) PERCEPTA_LAMBDA { store(load(at + c) * shrink, at + c); };
      rescale(queries.floats(layout_.totals));
      for (int64_t r = 0; r < width_; ++r) rescale(queries.floats(layout_.outputs) + r * kPanel);
      store(raised, maximum);
    }
  }

  /// Writes the weights of the block's keys, and their sum for each query. In bf16 they are cut
  /// off rather than rounded, which cancels since it is the cut weights that are summed.
  template <int kVectors>
  HWY_NOINLINE void weigh(const Queries& queries, float* HWY_RESTRICT sums) const {
    Word* const weights = scratch_ + layout_.weights;
    const float* const maxima = queries.floats(layout_.maxima);
    const auto* const counted = reinterpret_cast<const Word*>(counted_.data());
    std::fill_n(sums, kVectors * kLanes, 0.0F);
    for_scores<kVectors>(
        queries, keys_.size, [&](auto& tile, int64_t row, auto rows) PERCEPTA_LAMBDA {
          constexpr int kTileWords = decltype(rows)::value / kPerWord;
          const int64_t first_word = row / kPerWord;
          PERCEPTA_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            const Floats maximum = load(maxima + v * kLanes);
            const Floats factor = all(factor_);
            const auto weight = [&](int r) PERCEPTA_LAMBDA {
              return bits_of(power_of_two<Element>(hn::MulSub(tile.sums[r][v], factor, maximum)));
            };
            Floats sum = load(sums + v * kLanes);
            PERCEPTA_UNROLL
            for (int i = 0; i < kTileWords; ++i) {
              Words word = weight(i * kPerWord);
              if constexpr (kPerWord == 2)
                word = hn::Or(hn::ShiftRight<16>(word), upper_halves(weight(2 * i + 1)));
              hn::StoreU(word, kWords, weights + (first_word + i) * kPanel + v * kLanes);
              sum = Dot::add(sum, hn::Set(kWords, counted[first_word + i]), word);
            }
            store(sum, sums + v * kLanes);
          }
        });
  }

  template <int kVectors>
  HWY_NOINLINE void attend_block(const Queries& queries) {
    // A maximum must be the score of a key that its query sees.
    if (visible_keys({queries.rows.end() - 1, 1}).begin >= keys_.begin)
      raise_maxima<kVectors>(
          queries, task_.band.is_limited() ? keys_.size : std::min<int64_t>(4, keys_.size));
    HWY_ALIGN std::array<float, kPanel> sums;
    weigh<kVectors>(queries, sums.data());
    bool in_range = true;
    for (int64_t c = 0; c < kVectors * kLanes; c += kLanes) {
      in_range &= hn::AllTrue(kFloats, load(&sums[c]) < all(kLargestWeight));
    }
    if (!in_range) {
      raise_maxima<kVectors>(queries, keys_.size);
      weigh<kVectors>(queries, sums.data());
    }
    float* const totals = queries.floats(layout_.totals);
    for (int64_t c = 0; c < kVectors * kLanes; c += kLanes) {
      store(load(totals + c) + load(&sums[c]), totals + c);
    }

    const Scalars values{scratch_ + layout_.values, width_, 1, layout_.stride};
    const Word* const weights = scratch_ + layout_.weights;
    const int64_t depth = ceil_div(keys_.size, kPerWord);
    float* const outputs = queries.floats(layout_.outputs);
    for_tiles<Dot>(width_, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
      ahead_();
      float* const corner = outputs + row * kPanel;
      Tile<Dot, rows, kVectors> tile;
      tile.each([&](Floats& sum, int r, int64_t c)
                    PERCEPTA_LAMBDA { sum = load(corner + r * kPanel + c); });
      tile.multiply(values, row, weights, kPanel, depth);
      tile.each([&](Floats& sum, int r, int64_t c)
                    PERCEPTA_LAMBDA { store(sum, corner + r * kPanel + c); });
    });
  }

  const AttentionTask& task_;
  const int64_t width_;
  const FloatScratch layout_;
  const float factor_;
  bool adjusts_ = false;  ///< Whether a soft cap or a band changes the scores in hand.
  Word* const scratch_;
  graph::Range keys_;                                       ///< The block in hand.
  alignas(Word) std::array<Element, kKeyBlock> counted_{};  ///< 1 for each of its keys, then 0.
  Lookahead ahead_;
};

template <class Dot>
constexpr AttentionKernels kTable{kPanel, kStateBytes, 0, Attender<Dot>::scratch_bytes,
                                  Attender<Dot>::attend};

const AttentionKernels& table([[maybe_unused]] Type stored) {
#if HWY_TARGET == HWY_AVX3 || PERCEPTA_ARM64
  if (stored == Type::kBf16 && has_bf16_dot()) return kTable<NativeBf16Dot>;
#endif
  return kTable<F32Dot>;
}

}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const AttentionKernels& float_attention(Type stored) { return PERCEPTA_DISPATCH(table)(stored); }
}  // namespace percepta::backends::cpu
#endif
