// Attention with both products in int8 or int16.
//
// Queries and keys have a scale for each row, and values one for each column of a block of keys.
// Integers could not carry a long softmax, so a query's weights are fractions of its largest
// within the block, and the blocks are summed as floats. The mean of the keys, and that of each
// block's values, are taken out before rounding.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention_integer.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/attention-inl.h"
#include "backends/cpu/kernels/integer_weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {

/// The most keys in a block. Bytes need short ones to be accurate. Otherwise long ones are faster,
/// while their scores fit L1.
template <class Integer>
constexpr int64_t kMostKeys = sizeof(Integer) == 1 || kPanel > 16 ? 96 : 256;
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// A thread's scratch memory. The members are offsets in words, and Q is kPanel, a tile of queries.
///
///   keys [block, depth] | values [block in words, stride] | value_scales [stride] |
///   value_offsets [stride] | centres [2, stride] | weights [block in words, Q] |
///   scores [block, Q] | tiles
///
/// The scores' room also serves for staging. Each tile holds, transposed:
///
///   queries [depth, Q] | outputs [head width, Q] | totals | maxima | factors | origins, each [Q]
///
/// A score starts from its query's origin, and its factor turns it into a power of two.
struct IntegerScratch {
  IntegerScratch(int64_t head_width, int64_t block, int64_t per_word, int64_t step_words)
      : depth(round_up(ceil_div(head_width, per_word), step_words)),
        stride(round_up(head_width, std::max<int64_t>(kLanes, 4))),
        outputs(depth * kPanel),
        totals(outputs + tiled_rows(head_width) * kPanel),
        maxima(totals + kPanel),
        factors(maxima + kPanel),
        origins(factors + kPanel),
        tile_size(origins + kPanel),
        values(round_up(block * depth + kLanes, kPanel)),
        value_scales(values + round_up(block / per_word * stride, kPanel)),
        value_offsets(value_scales + round_up(stride, kPanel)),
        centres(value_offsets + round_up(stride, kPanel)),
        weights(centres + round_up(2 * stride, kPanel)),
        scores(weights + block / per_word * kPanel),
        tiles(scores + std::max(block, stride + 1) * kPanel + round_up(stride, kPanel)) {}

  int64_t depth;   ///< Words in a query or a key.
  int64_t stride;  ///< Of rows of values.
  int64_t outputs, totals, maxima, factors, origins, tile_size;
  int64_t values, value_scales, value_offsets, centres, weights, scores, tiles;
};

template <class ScoreDot, class Element>
class Attender {
 public:
  static int64_t scratch_bytes(int64_t queries, int64_t head_width, Size /*grid*/) {
    const IntegerScratch layout(head_width, kKeyBlock, kPerWord, kStepWords);
    return (layout.tiles + ceil_div(queries, kPanel) * layout.tile_size) * sizeof(Word);
  }

  static void attend(const AttentionTask& task, std::byte* scratch) {
    Attender(task, scratch).run();
  }

 private:
  using ValueDot = Swapped<ScoreDot>;
  using Integer = typename ScoreDot::Element;
  static constexpr int kPerWord = sizeof(Word) / sizeof(Integer);
  static constexpr int64_t kKeyBlock = kMostKeys<Integer>;
  static constexpr int kStepWords = ScoreDot::kStepWords;

  Attender(const AttentionTask& task, std::byte* scratch)
      : task_(task),
        width_(task.q.columns),
        layout_(width_, kKeyBlock, kPerWord, kStepWords),
        scratch_(reinterpret_cast<Word*>(scratch)) {}

  void run() {
    find_key_centre();
    each_tile([&](const Queries& queries) PERCEPTA_LAMBDA { load_queries(queries); });
    const int64_t block = round_up(ceil_div(task_.k.rows, ceil_div(task_.k.rows, kKeyBlock)), 4);
    for (int64_t key = 0; key < task_.k.rows; key += block) {
      keys_ = {key, std::min(block, task_.k.rows - key)};
      load_keys();
      load_values();
      ahead_ = {task_, keys_, block};
      each_tile([&](const Queries& queries) PERCEPTA_LAMBDA {
        with_vectors(queries.rows.size, [&](auto vectors) PERCEPTA_LAMBDA {
          score<vectors>(queries);
          weigh(queries, vectors);
          add_values<vectors>(queries);
        });
      });
    }
    each_tile([&](const Queries& queries) PERCEPTA_LAMBDA { finish(queries); });
  }

  template <class Body>
  HWY_INLINE void each_tile(const Body& body) const {
    for_queries(task_.q.rows, scratch_ + layout_.tiles, layout_.tile_size, body);
  }

  float* floats(int64_t offset) const { return reinterpret_cast<float*>(scratch_ + offset); }
  float* spare_row() const { return floats(layout_.tiles - round_up(layout_.stride, kPanel)); }
  float* key_centre() const { return floats(layout_.centres); }
  float* value_centre() const { return key_centre() + layout_.stride; }

  /// What all the keys share cancels in the softmax, so it is given none of their bits.
  void find_key_centre() const {
    constexpr int64_t kSamples = 16;
    float* const row = spare_row();
    float* const centre = key_centre();
    std::fill_n(centre, layout_.stride, 0.0F);
    for (int64_t sample = 0; sample < kSamples; ++sample) {
      const int64_t key = sample * (task_.k.rows - 1) / kSamples;
      copy_rotated(elements<Element>(task_.k.row(key)), width_, task_.rotations,
                   task_.first_key + key, row);
      for (int64_t i = 0; i < width_; ++i) centre[i] += row[i] / kSamples;
    }
  }

  /// Copies `rows` densely as integers, each filled up to whole steps.
  template <bool kAreKeys>
  void stage(const Matrix& rows, int64_t first_position, Word* to, QuantizedRow* results) const {
    float* const row = spare_row();
    for (int64_t r = 0; r < rows.rows; ++r, to += layout_.depth) {
      prefetch_row(rows, r + kRowsAhead);
      const Element* const from = elements<Element>(rows.row(r));
      if (task_.rotations != nullptr)
        copy_rotated(from, width_, task_.rotations, first_position + r, row);
      StepFinder<ScoreDot> finder;
      for_vectors(width_, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
        Floats x = task_.rotations != nullptr ? load(row + i, extent) : load(from + i, extent);
        if constexpr (kAreKeys) x -= load(key_centre() + i);
        finder.add(x);
        store(x, row + i);
      });
      const float step = finder.step();
      round_row<Integer>(row, width_, all(1 / step), kAreKeys ? ScoreDot::kOffset : 0, to);
      results[r] = {step, excess_of<ScoreDot, !kAreKeys>(to, layout_.depth)};
    }
  }

  void load_queries(const Queries& queries) const {
    Word* const staging = scratch_ + layout_.scores;
    std::array<QuantizedRow, kPanel> staged;
    staged.fill({1, 0});
    stage<false>(task_.q.part(queries.rows), task_.first_query + queries.rows.begin, staging,
                 staged.data());
    if (queries.rows.size < kPanel) std::fill_n(queries.state, layout_.outputs, 0);
    transpose(staging, layout_.depth, queries.rows.size, layout_.depth, queries.state, kPanel);
    std::fill(queries.floats(layout_.outputs), queries.floats(layout_.maxima), 0.0F);
    std::fill_n(queries.floats(layout_.maxima), kPanel, kLowest);
    for (int64_t lane = 0; lane < kPanel; ++lane) {
      queries.floats(layout_.factors)[lane] = staged[lane].scale * score_factor(task_);
      queries.state[layout_.origins + lane] = -static_cast<Word>(staged[lane].offset);
    }
  }

  /// A tile that reaches past the last key repeats it.
  void load_keys() {
    stage<true>(task_.k.part(keys_), task_.first_key + keys_.begin, scratch_, key_rows_.data());
    std::fill(&key_rows_[keys_.size - 1], key_rows_.end(), key_rows_[keys_.size - 1]);
  }

  /// Of the block's weights, and of its values.
  int64_t key_words() const {
    return round_up(ceil_div<int64_t>(keys_.size, kPerWord), kStepWords);
  }

  /// A word holds one column of several keys.
  void load_values() const {
    // Integers cannot be NaN, so the values' scales are, for the keys' sake too.
    const bool has_nan =
        std::ranges::any_of(key_rows_, [](QuantizedRow row) { return !std::isfinite(row.scale); });
    const Matrix block = task_.v.part(keys_);
    for_vectors(width_, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
      const Element* const column = elements<Element>(block.first) + i;
      Floats centre = all(0);
      for (int64_t key = 0; key < block.rows; ++key)
        centre += load(column + key * block.stride, extent);
      centre /= all(static_cast<float>(block.rows));
      store(centre, value_centre() + i);
      const auto value = [&](int64_t key) PERCEPTA_LAMBDA {
        return key < block.rows ? load(column + key * block.stride, extent) - centre : all(0);
      };
      StepFinder<ScoreDot> finder;
      for (int64_t key = 0; key < block.rows; key += 2) {
        finder.add(value(key));
        finder.add(value(key + 1));
      }
      store(has_nan ? all(NAN) : finder.steps(), floats(layout_.value_scales) + i);
      const Floats scale = all(1) / finder.steps();
      const auto integer = [&](int64_t key) PERCEPTA_LAMBDA {
        return hn::And(bits_of(hn::MulAdd(value(key), scale, all(kIntegerShifter))),
                       hn::Set(kWords, std::numeric_limits<std::make_unsigned_t<Integer>>::max()));
      };
      const Ints offsets =
          store_words<true>(integer, scratch_ + layout_.values + i, layout_.stride);
      hn::StoreU(hn::BitCast(kWords, offsets), kWords, scratch_ + layout_.value_offsets + i);
    });
  }

  /// Packs `integer(key)` of the block's keys, and returns by how much they make each sum too
  /// large.
  template <bool kAreValues, class Get>
  HWY_INLINE Ints store_words(const Get& integer, Word* to, int64_t stride) const {
    Ints terms = hn::Zero(kInts);
    const int64_t keys = key_words() * kPerWord;
    for (int64_t key = 0; key < keys; key += kStepWords * kPerWord, to += kStepWords * stride) {
      Words words[kStepWords];
      unrolled<kStepWords>([&](auto w) PERCEPTA_LAMBDA {
        words[w] = word_of<Integer>(
            [&](int n) PERCEPTA_LAMBDA { return integer(key + w * kPerWord + n); });
        hn::StoreU(words[w], kWords, to + w * stride);
        if constexpr (kAreValues && kWeightOffset<ScoreDot> != 0) {
          constexpr Word kOffsets = static_cast<uint16_t>(kWeightOffset<ScoreDot>) * 0x10001U;
          terms += ScoreDot::own_terms(words[w], hn::Set(kWords, kOffsets));
        }
      });
      if constexpr (ScoreDot::kAddsOwnTerms) terms += ScoreDot::own_terms(words[0], words[1]);
    }
    return terms;
  }

  /// Where a sum starts, so that only its products are left of it.
  static HWY_INLINE Floats start_of(const float* origins, int64_t column, int32_t row_offset) {
    if (column < ScoreDot::kDirectColumns) return all(0);
    const Ints of_row = hn::Set(kInts, ScoreDot::kAddsOwnTerms ? row_offset : 0);
    return hn::BitCast(kFloats, ints_of(load(origins + column)) - of_row);
  }

  /// Writes the block's scores, before their factors, and each query's highest.
  template <int kVectors>
  HWY_NOINLINE void score(const Queries& queries) {
    const Scalars block{scratch_, keys_.size, layout_.depth};
    const float* const origins = queries.floats(layout_.origins);
    float* const scores = floats(layout_.scores);
    highest_.fill(kLowest);
    for_tiles<ScoreDot>(keys_.size, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
      Tile<ScoreDot, rows, kVectors> tile;
      tile.each([&](Floats& sum, int r, int64_t c)
                    PERCEPTA_LAMBDA { sum = start_of(origins, c, key_rows_[row + r].offset); });
      tile.multiply(block, row, queries.state, kPanel, block.row_stride);
      PERCEPTA_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Floats highest = load(&highest_[v * kLanes]);
        PERCEPTA_UNROLL
        for (int r = 0; r < decltype(rows)::value; ++r) {
          const Floats value = converted(tile.sums[r][v]) * all(key_rows_[row + r].scale);
          store(value, scores + (row + r) * kPanel + v * kLanes);
          highest = hn::Max(highest, value);
        }
        store(highest, &highest_[v * kLanes]);
      }
    });
    std::fill(scores + keys_.size * kPanel, scores + key_words() * kPerWord * kPanel, -INFINITY);
  }

  /// Turns the scores into integers, and finds what a step of those is worth to each query. The
  /// block's mean value is weighted by the sum before rounding, so it stands in for the keys whose
  /// weights are too small for a step.
  HWY_NOINLINE void weigh(const Queries& queries, int vectors) {
    for (int64_t c = 0; c < vectors * kLanes; c += kLanes) {
      const Floats highest = load(&highest_[c]);
      const Floats factor = load(queries.floats(layout_.factors) + c);
      float* const scores = floats(layout_.scores) + c;
      Floats sum = all(0);
      const auto weight = [&](int64_t key) PERCEPTA_LAMBDA {
        const Floats result =
            softmax_weight<Integer>(load(scores + key * kPanel) - highest, factor);
        sum += result;
        return result;
      };
      constexpr bool kNeedsSumFirst = sizeof(Integer) > 1;
      const int64_t keys = key_words() * kPerWord;
      for (int64_t key = 0; kNeedsSumFirst && key < keys; key += 2) {
        unrolled<2>([&](auto i)
                        PERCEPTA_LAMBDA { store(weight(key + i), scores + (key + i) * kPanel); });
      }
      const Floats scale = weight_scale<ScoreDot>(sum);
      const auto integer = [&](int64_t key) PERCEPTA_LAMBDA {
        return bits_of(hn::MulAdd(kNeedsSumFirst ? load(scores + key * kPanel) : weight(key), scale,
                                  all(kIntegerShifter + kWeightOffset<ScoreDot>)));
      };
      const Ints terms = store_words<false>(integer, scratch_ + layout_.weights + c, kPanel);
      store(hn::BitCast(kFloats, hn::Neg(terms)), &weight_origins_[c]);
      const Floats worth = power_of_two(above_maximum(queries, c, highest * factor));
      store(worth / scale, &steps_[c]);
      float* const total = queries.floats(layout_.totals) + c;
      store(sum * worth, &block_totals_[c]);
      store(hn::MulAdd(sum, worth, load(total)), total);
    }
  }

  /// How far `power` is above the maxima of a vector of queries. Floats have range enough for
  /// those to be raised only when it is very far.
  HWY_INLINE Floats above_maximum(const Queries& queries, int64_t c, Floats power) const {
    constexpr float kFar = 40;
    float* const maximum = queries.floats(layout_.maxima) + c;
    if (!hn::AllFalse(kFloats, power - load(maximum) > all(kFar))) {
      const Floats raised = hn::Max(power, load(maximum));
      const Floats shrink = power_of_two(load(maximum) - raised);
      // The totals follow the outputs.
      for (int64_t at = layout_.outputs + c; at < layout_.maxima; at += kPanel)
        store(load(queries.floats(at)) * shrink, queries.floats(at));
      store(raised, maximum);
    }
    return power - load(maximum);
  }

  template <int kVectors>
  HWY_NOINLINE void add_values(const Queries& queries) {
    const Scalars values{scratch_ + layout_.values, width_, 1, layout_.stride};
    const Word* const weights = scratch_ + layout_.weights;
    const float* const scales = floats(layout_.value_scales);
    const float* const centre = value_centre();
    const auto* const offsets = reinterpret_cast<const int32_t*>(scratch_ + layout_.value_offsets);
    const int64_t depth = key_words();
    float* const outputs = queries.floats(layout_.outputs);
    for_tiles<ValueDot>(width_, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
      ahead_();
      Tile<ValueDot, rows, kVectors> tile;
      tile.each([&](Floats& sum, int r, int64_t c) PERCEPTA_LAMBDA {
        sum = ScoreDot::kAddsOwnTerms ? start_of(weight_origins_.data(), c, offsets[row + r])
                                      : all(0);
      });
      tile.multiply(values, row, weights, kPanel, depth);
      tile.each([&](Floats& sum, int r, int64_t c) PERCEPTA_LAMBDA {
        float* const at = outputs + (row + r) * kPanel + c;
        const Floats earlier = hn::MulAdd(all(centre[row + r]), load(&block_totals_[c]), load(at));
        store(hn::MulAdd(converted(sum) * all(scales[row + r]), load(&steps_[c]), earlier), at);
      });
    });
  }

  void finish(const Queries& queries) const {
    write_outputs(queries.state + layout_.outputs, queries.floats(layout_.totals),
                  scratch_ + layout_.scores, task_.out.part(queries.rows));
  }

  const AttentionTask& task_;
  const int64_t width_;
  const IntegerScratch layout_;
  Word* const scratch_;
  graph::Range keys_;  ///< The block in hand.
  Lookahead ahead_;
  std::array<QuantizedRow, kKeyBlock> key_rows_{};
  // For the tile of queries in hand.
  HWY_ALIGN std::array<float, kPanel> highest_{};
  HWY_ALIGN std::array<float, kPanel> steps_{};
  HWY_ALIGN std::array<float, kPanel> block_totals_{};
  HWY_ALIGN std::array<float, kPanel> weight_origins_{};
};

template <class Dot, class Element>
[[maybe_unused]] constexpr AttentionKernels kTable{
    kPanel, kStateBytes, sizeof(typename Dot::Element) == 1 ? 256 : 128,
    Attender<Dot, Element>::scratch_bytes, Attender<Dot, Element>::attend};

const AttentionKernels* int16_table() {
#if HWY_TARGET == HWY_AVX3
  if (active_isa() == Isa::kAvx512Zen) return &kTable<ZenInt16Dot, float>;
#endif
#if PERCEPTA_X86
  return has_integer_dot() ? &kTable<NativeInt16Dot, float> : &kTable<PlainInt16Dot, float>;
#else
  return nullptr;
#endif
}

const AttentionKernels* int8_table([[maybe_unused]] Type stored) {
#if HWY_TARGET == HWY_AVX3 || PERCEPTA_ARM64
  // An instruction set with bf16 has the integer dot too.
  if (stored == Type::kBf16) return &kTable<NativeInt8Dot, Bf16>;
#endif
#if PERCEPTA_X86 || PERCEPTA_ARM64
  // Without the dot instruction, bytes would be hardly faster than int16.
  return has_integer_dot() ? &kTable<NativeInt8Dot, float> : nullptr;
#else
  return nullptr;
#endif
}

}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const AttentionKernels* int16_attention(Type /*stored*/) {
  return PERCEPTA_DISPATCH(int16_table)();
}
const AttentionKernels* int8_attention(Type stored) {
  return PERCEPTA_DISPATCH(int8_table)(stored);
}
}  // namespace percepta::backends::cpu
#endif
