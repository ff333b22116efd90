// What the attention kernels share. Both are flash attention with one query in each lane. Keys and
// values are then only ever broadcast, so any head width fills the vectors, and the softmax needs
// no sum across lanes.
#if defined(PERCEPTA_ATTENTION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_ATTENTION_INL
#undef PERCEPTA_ATTENTION_INL
#else
#define PERCEPTA_ATTENTION_INL
#endif

#include <cmath>

#include "backends/cpu/kernels/functions-inl.h"
#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

inline constexpr int64_t kRowsAhead = 16;
inline constexpr int64_t kStateBytes = 448 << 10;

/// Draws into the cache the block of keys after `keys` or, after the last, the next head. It is
/// called for each tile of outputs, and takes a few rows each time.
class Lookahead {
 public:
  Lookahead() = default;
  Lookahead(const AttentionTask& task, graph::Range keys, int64_t block) {
    const int64_t width = task.q.columns;
    rows_a_call_ =
        ceil_div(block, ceil_div(task.q.rows, kPanel) * ceil_div(width, OneWord::kTileRows));
    const auto from = [&](const Matrix& matrix, int64_t row, int64_t column) {
      return matrix.part({row, std::min(block, matrix.rows - row)}, {column, width});
    };
    if (keys.end() < task.k.rows) {
      ahead_ = {from(task.k, keys.end(), 0), from(task.v, keys.end(), 0)};
    } else {
      ahead_ = {from(task.k, 0, width), from(task.v, 0, width), from(task.q, 0, width),
                from(task.out, 0, 0)};
    }
  }

  HWY_INLINE void operator()() {
    for (const Matrix& rows : ahead_) {
      for (int64_t r = next_; r < std::min(next_ + rows_a_call_, rows.rows); ++r)
        prefetch_row(rows, r);
    }
    next_ += rows_a_call_;
  }

 private:
  std::array<Matrix, 4> ahead_;
  int64_t rows_a_call_ = 0;
  int64_t next_ = 0;
};

/// A panel's worth of queries.
struct Queries {
  graph::Range rows;
  Word* state;

  float* floats(int64_t offset) const { return reinterpret_cast<float*>(state + offset); }
};

template <class Body>
HWY_INLINE void for_queries(int64_t count, Word* state, int64_t state_size, const Body& body) {
  for (int64_t row = 0; row < count; row += kPanel, state += state_size)
    body(Queries{{row, std::min(kPanel, count - row)}, state});
}

template <class Element>
HWY_INLINE const Element* elements(Row row) {
  return reinterpret_cast<const Element*>(row.data);
}

/// Turns q · k into the exponent of a power of two.
inline float score_factor(const AttentionTask& task) { return kLog2E * task.scale; }

/// `position` is the row's number in the whole input.
template <class From, class To>
HWY_INLINE void copy_rotated(const From* head, int64_t width, const graph::Rotations* rotations,
                             int64_t position, To* to) {
  if (rotations == nullptr) return copy_values(head, to, width);
  const int64_t angle = position * rotations->pairs;
  rotate_head(head, &rotations->cosines[angle], &rotations->sines[angle], rotations->pairs, to);
}

/// `sums` has a panel for each column of `out`, and `staging` room for their transpose.
inline void write_outputs(const Word* sums, const float* totals, Word* staging, const Matrix& out) {
  const int64_t stride = round_up(out.columns, 4);
  transpose(sums, kPanel, out.columns, round_up(out.rows, std::min<int64_t>(4, kPanel)), staging,
            stride);
  for (int64_t r = 0; r < out.rows; ++r) {
    prefetch_row<true>(out, r + kRowsAhead);
    const Floats scale = all(1 / totals[r]);
    const auto* const row = reinterpret_cast<const float*>(staging + r * stride);
    typed(out.row(r), [&](auto* to) PERCEPTA_LAMBDA {
      for_vectors(out.columns, [&](int64_t i, auto extent) PERCEPTA_LAMBDA {
        store(load(row + i, extent) * scale, to + i, extent);
      });
    });
  }
}

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
