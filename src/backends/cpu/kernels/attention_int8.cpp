// Attention with both products in int8.
//
// Queries and keys have a scale for each row, and values one for each column of a block of keys.
// Eight bits could not carry a long softmax, so a query's weights are fractions of its largest
// within the block, and the blocks are summed as floats.
// clang-format off
#include "backends/cpu/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention_int8.cpp"
#include <hwy/foreach_target.h>
// clang-format on

#include "backends/cpu/kernels/attention-inl.h"
#include "backends/cpu/kernels/quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kKeyBlock = 96;
constexpr int kPerWord = sizeof(Word);
constexpr float kLowest = std::numeric_limits<float>::lowest();

/// Where the instruction has an unsigned side, the weights take it, and so have one bit more.
template <class Dot>
struct Swapped {
  static constexpr int kLargestWeight = 127 + Dot::kOffset;
  static HWY_INLINE Floats add(Floats sum, Words values, Words weights) {
    return Dot::add(sum, weights, values);
  }
};

HWY_INLINE Floats converted(Floats integers) { return hn::ConvertTo(kFloats, ints_of(integers)); }

/// The largest weight times 2^x, within 2e-3, for x up to 0.
template <int kLargestWeight>
HWY_INLINE Floats weight_of(Floats x) {
  constexpr float kLargest = kLargestWeight;
  return power_by(x, kLargest, 0.66596F * kLargest, 0.32993F * kLargest);
}

HWY_INLINE Words byte_of(Floats weight) {
#if HWY_TARGET == HWY_AVX3
  return Words{_mm512_maskz_cvtps_epi32(0xFFFF, weight.raw)};  // Highway's checks for overflow.
#else
  return hn::And(bits_of(weight + all(kIntegerShifter)), hn::Set(kWords, 0xFF));
#endif
}

/// From four vectors that each hold a byte.
template <class Byte>
HWY_INLINE Words word_of(const Byte& byte) {
  return hn::Or(hn::Or(byte(0), hn::ShiftLeft<8>(byte(1))),
                hn::Or(hn::ShiftLeft<16>(byte(2)), hn::ShiftLeft<24>(byte(3))));
}

/// A thread's scratch memory. The members are offsets in words, and Q is kPanel, a tile of queries.
///
///   keys [kKeyBlock, depth] | values [kKeyBlock / 4, stride] | value_scales [stride] |
///   centres [2, stride] | weights [kKeyBlock / 4, Q] | scores [kKeyBlock, Q] | tiles
///
/// The scores' room also serves for staging. Each tile holds, transposed:
///
///   queries [depth, Q] | outputs [head width, Q] | totals | maxima | factors | origins, each [Q]
///
/// A score starts from its query's origin, and its factor turns it into a power of two.
struct Int8Scratch {
  explicit Int8Scratch(int64_t head_width)
      : depth(ceil_div<int64_t>(head_width, kPerWord)),
        stride(round_up(head_width, std::max<int64_t>(kLanes, 4))),
        outputs(depth * kPanel),
        totals(outputs + tiled_rows(head_width) * kPanel),
        maxima(totals + kPanel),
        factors(maxima + kPanel),
        origins(factors + kPanel),
        tile_size(origins + kPanel),
        values(round_up(kKeyBlock * depth + kLanes, kPanel)),
        value_scales(values + round_up(kKeyBlock / kPerWord * stride, kPanel)),
        centres(value_scales + round_up(stride, kPanel)),
        weights(centres + round_up(2 * stride, kPanel)),
        scores(weights + kKeyBlock / kPerWord * kPanel),
        tiles(scores + std::max(kKeyBlock, stride + 1) * kPanel + round_up(stride, kPanel)) {}

  int64_t depth;   ///< Words in a query or a key.
  int64_t stride;  ///< Of rows of values.
  int64_t outputs, totals, maxima, factors, origins, tile_size;
  int64_t values, value_scales, centres, weights, scores, tiles;
};

template <class ScoreDot, class Element>
class Attender {
 public:
  using ValueDot = Swapped<ScoreDot>;

  static int64_t scratch_bytes(int64_t queries, int64_t head_width, Size /*grid*/) {
    const Int8Scratch layout(head_width);
    return (layout.tiles + ceil_div(queries, kPanel) * layout.tile_size) * sizeof(Word);
  }

  static void attend(const AttentionTask& task, std::byte* scratch) {
    Attender(task, scratch).run();
  }

 private:
  Attender(const AttentionTask& task, std::byte* scratch)
      : task_(task),
        width_(task.q.columns),
        layout_(width_),
        scratch_(reinterpret_cast<Word*>(scratch)) {}

  void run() {
    find_centre(task_.k, task_.rotations, key_centre());
    find_centre(task_.v, nullptr, value_centre());
    each_tile([&](const Queries& queries) PERCEPTA_LAMBDA { load_queries(queries); });
    for (int64_t key = 0; key < task_.k.rows; key += kKeyBlock) {
      keys_ = {key, std::min(kKeyBlock, task_.k.rows - key)};
      load_keys();
      load_values();
      ahead_ = {task_, keys_, kKeyBlock};
      each_tile([&](const Queries& queries) PERCEPTA_LAMBDA {
        with_vectors(queries.rows.size, [&](auto vectors) PERCEPTA_LAMBDA {
          score<vectors>(queries);
          weigh<vectors>(queries);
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

  /// What all the keys share cancels in the softmax, and what all the values share passes through
  /// it. So neither is given any of their bits.
  void find_centre(const Matrix& rows, const graph::Rotations* rotations, float* centre) const {
    constexpr int64_t kSamples = 16;
    float* const row = spare_row();
    std::fill_n(centre, layout_.stride, 0.0F);
    for (int64_t sample = 0; sample < kSamples; ++sample) {
      const int64_t key = sample * (rows.rows - 1) / kSamples;
      copy_rotated(elements<Element>(rows.row(key)), width_, rotations, task_.first_key + key, row);
      for (int64_t i = 0; i < width_; ++i) centre[i] += row[i] / kSamples;
    }
  }

  /// Copies `rows` densely as bytes, each filled up to whole words.
  template <bool kAreKeys>
  void stage(const Matrix& rows, int64_t first_position, Word* to, float* scales) const {
    float* const row = spare_row();
    for (int64_t r = 0; r < rows.rows; ++r, to += layout_.depth) {
      prefetch_row(rows, r + kRowsAhead);
      const Element* const from = elements<Element>(rows.row(r));
      if (task_.rotations != nullptr)
        copy_rotated(from, width_, task_.rotations, first_position + r, row);
      Floats largest = all(0);
      for_vectors(width_, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
        Floats x = task_.rotations != nullptr ? load(row + i, extent) : load(from + i, extent);
        if constexpr (kAreKeys) x -= load(key_centre() + i);
        largest = hn::Max(largest, hn::Abs(x));
        store(x, row + i);
      });
      if constexpr (!kAreKeys) allow_for_pairs<ScoreDot>(row, width_, largest);
      scales[r] = round_to_bytes(row, width_, largest, kAreKeys ? ScoreDot::kOffset : 0,
                                 reinterpret_cast<std::byte*>(to));
    }
  }

  void load_queries(const Queries& queries) const {
    Word* const staging = scratch_ + layout_.scores;
    float* const factors = queries.floats(layout_.factors);
    std::fill_n(factors, kPanel, 1.0F);
    stage<false>(task_.q.part(queries.rows), task_.first_query + queries.rows.begin, staging,
                 factors);
    if (queries.rows.size < kPanel) std::fill_n(queries.state, layout_.outputs, 0);
    transpose(staging, layout_.depth, queries.rows.size, layout_.depth, queries.state, kPanel);
    std::fill(queries.floats(layout_.outputs), queries.floats(layout_.maxima), 0.0F);
    std::fill_n(queries.floats(layout_.maxima), kPanel, kLowest);
    for (int64_t c = 0; c < kPanel; c += kLanes) {
      store(load(factors + c) * all(score_factor(task_)), factors + c);
      Floats excess = all(0);
      for (int64_t k = 0; k < layout_.depth; ++k) {
        excess = ScoreDot::add(excess, hn::Set(kWords, ScoreDot::kOffset * 0x01010101U),
                               hn::LoadU(kWords, queries.state + k * kPanel + c));
      }
      store(hn::BitCast(kFloats, hn::Neg(ints_of(excess))), queries.floats(layout_.origins) + c);
    }
  }

  /// A tile that reaches past the last key repeats it.
  void load_keys() {
    stage<true>(task_.k.part(keys_), task_.first_key + keys_.begin, scratch_, key_scales_.data());
    std::fill(&key_scales_[keys_.size - 1], key_scales_.end(), key_scales_[keys_.size - 1]);
  }

  /// A word holds one column of four keys.
  void load_values() const {
    // Bytes cannot be NaN, so the values' scales are, for the keys' sake too.
    const bool has_nan = std::ranges::any_of(key_scales_, [](float x) { return std::isnan(x); });
    const Matrix block = task_.v.part(keys_);
    for_vectors(width_, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
      const Floats centre = load(value_centre() + i);
      const auto value = [&](int64_t key) PERCEPTA_LAMBDA {
        return load(elements<Element>(block.first) + std::min(key, block.rows - 1) * block.stride +
                        i,
                    extent) -
               centre;
      };
      Floats largest = all(1e-30F);
      Floats poison = all(has_nan ? NAN : 0);
      for (int64_t key = 0; key < block.rows; ++key) {
        largest = hn::Max(largest, hn::Abs(value(key)));
        if (key % 2 == 0) allow_for_pair<ScoreDot>(value(key), value(key + 1), largest);
        poison += value(key) * all(0);
      }
      store(largest / all(127) + poison, floats(layout_.value_scales) + i);
      const Floats scale = all(127) / largest;
      Word* to = scratch_ + layout_.values + i;
      for (int64_t key = 0; key < block.rows; key += kPerWord, to += layout_.stride) {
        const auto byte = [&](int n) PERCEPTA_LAMBDA {
          return hn::And(bits_of(hn::MulAdd(value(key + n), scale, all(kIntegerShifter))),
                         hn::Set(kWords, 0xFF));
        };
        hn::StoreU(word_of(byte), kWords, to);
      }
    });
  }

  /// Writes the block's scores, before their factors, and each query's highest.
  template <int kVectors>
  HWY_NOINLINE void score(const Queries& queries) {
    const Scalars block{scratch_, keys_.size, layout_.depth};
    const float* const origins = queries.floats(layout_.origins);
    float* const scores = floats(layout_.scores);
    highest_.fill(kLowest);
    for_tiles(keys_.size, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
      Tile<ScoreDot, rows, kVectors> tile;
      tile.each([&](Floats& sum, int, int64_t c) PERCEPTA_LAMBDA { sum = load(origins + c); });
      tile.multiply(block, row, queries.state, kPanel, block.row_stride);
      unrolled<kVectors>([&](auto v) PERCEPTA_LAMBDA {
        Floats highest = load(&highest_[v * kLanes]);
        unrolled<rows>([&](auto r) PERCEPTA_LAMBDA {
          const Floats value = converted(tile.sums[r][v]) * all(key_scales_[row + r]);
          store(value, scores + (row + r) * kPanel + v * kLanes);
          highest = hn::Max(highest, value);
        });
        store(highest, &highest_[v * kLanes]);
      });
    });
    std::fill(scores + keys_.size * kPanel, scores + round_up(keys_.size, kPerWord) * kPanel,
              -INFINITY);
  }

  /// Turns the scores into bytes, and finds what a step of those is worth to each query. The totals
  /// are of the weights before rounding, so that those too small for a byte go to the centre.
  template <int kVectors>
  HWY_NOINLINE void weigh(const Queries& queries) {
    const int64_t words = ceil_div<int64_t>(keys_.size, kPerWord);
    for (int64_t c = 0; c < kVectors * kLanes; c += kLanes) {
      const Floats highest = load(&highest_[c]);
      const Floats factor = load(queries.floats(layout_.factors) + c);
      const float* scores = floats(layout_.scores) + c;
      Word* const weights = scratch_ + layout_.weights + c;
      Floats sum = all(0);
      for (int64_t word = 0; word < words; ++word, scores += kPerWord * kPanel) {
        const Words four = word_of([&](int n) PERCEPTA_LAMBDA {
          const Floats weight =
              weight_of<ValueDot::kLargestWeight>((load(scores + n * kPanel) - highest) * factor);
          sum += weight;
          return byte_of(weight);
        });
        hn::StoreU(four, kWords, weights + word * kPanel);
      }
      const Floats step = power_of_two(above_maximum(queries, c, highest * factor));
      store(step, &steps_[c]);
      float* const total = queries.floats(layout_.totals) + c;
      store(hn::MulAdd(sum, step, load(total)), total);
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
    const int64_t depth = ceil_div<int64_t>(keys_.size, kPerWord);
    float* const outputs = queries.floats(layout_.outputs);
    for_tiles(width_, [&](int64_t row, auto rows) PERCEPTA_LAMBDA {
      ahead_();
      Tile<ValueDot, rows, kVectors> tile;
      tile.each([](Floats& sum, int, int64_t) PERCEPTA_LAMBDA { sum = all(0); });
      tile.multiply(values, row, weights, kPanel, depth);
      tile.each([&](Floats& sum, int r, int64_t c) PERCEPTA_LAMBDA {
        float* const at = outputs + (row + r) * kPanel + c;
        store(hn::MulAdd(converted(sum) * all(scales[row + r]), load(&steps_[c]), load(at)), at);
      });
    });
  }

  void finish(const Queries& queries) const {
    const float* const totals = queries.floats(layout_.totals);
    for (int64_t r = 0; r < width_; ++r) {
      float* const sums = queries.floats(layout_.outputs) + r * kPanel;
      for (int64_t c = 0; c < kPanel; c += kLanes)
        store(hn::MulAdd(all(value_centre()[r]), load(totals + c), load(sums + c)), sums + c);
    }
    write_outputs(queries.state + layout_.outputs, totals, scratch_ + layout_.scores,
                  task_.out.part(queries.rows));
  }

  const AttentionTask& task_;
  const int64_t width_;
  const Int8Scratch layout_;
  Word* const scratch_;
  graph::Range keys_;  ///< The block in hand.
  Lookahead ahead_;
  std::array<float, kKeyBlock> key_scales_{};
  // For the tile of queries in hand.
  HWY_ALIGN std::array<float, kPanel> highest_{};
  HWY_ALIGN std::array<float, kPanel> steps_{};
};

template <class Dot, class Element>
constexpr AttentionKernels kTable{kPanel, kStateBytes, Attender<Dot, Element>::scratch_bytes,
                                  Attender<Dot, Element>::attend};

const AttentionKernels& table([[maybe_unused]] Type stored) {
#if HWY_TARGET == HWY_AVX3
  // The instruction set with bf16 includes VNNI.
  if (stored == Type::kBf16) return kTable<NativeInt8Dot, Bf16>;
#endif
  return has_int8_dot() ? kTable<NativeInt8Dot, float> : kTable<PlainInt8Dot, float>;
}

}  // namespace
}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace percepta::backends::cpu {
const AttentionKernels& int8_attention(Type stored) { return PERCEPTA_DISPATCH(table)(stored); }
}  // namespace percepta::backends::cpu
#endif
