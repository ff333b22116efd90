#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "backends/cpu/weights.h"
#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::backends::cpu {

/// What is fixed for a back end's life.
struct Context {
  int threads = 1;
  Precision precision = Precision::kF32;
  /// The same, but in int8 it is the precision of what needs 16 bits or does not suit bytes.
  Precision wide_precision = Precision::kF32;
  /// What products read from the arena. A step that multiplies integers quantizes that itself.
  Type stored = Type::kF32;
  Gemm gemm;
  Gemm stored_gemm;  ///< For the products that do not suit a quantizer.
  Gemm wide_gemm;    ///< For those that need 16 bits.
  Gemm f32_gemm;     ///< For the sensitive ones.
  /// Pads a row that is shorter than a quantizer's block, which only tests of small models want.
  bool pads_short_rows = false;
};
Context context_for(Precision precision, int threads);

/// What one run of one step works on.
struct Frame {
  std::span<const Matrix> inputs;
  Matrix output;
  std::span<const PieceData> pieces;
  int threads = 1;
  std::byte* first_scratch = nullptr;
  int64_t scratch_bytes = 0;
  std::byte* shared_scratch = nullptr;

  std::byte* scratch(int worker) const { return first_scratch + worker * scratch_bytes; }

  /// Calls `task(rows, worker)` on runs of the rows of `matrix`. Each thread gets a few, if they
  /// are then still long enough to be worth handing out.
  template <class Task>
  void for_rows(const Matrix& matrix, const Task& task) const {
    const int64_t values =
        std::clamp<int64_t>(matrix.rows * matrix.columns / (4 * threads), 1 << 12, 1 << 15);
    const int64_t run = ceil_div(values, matrix.columns);
    parallel_for(threads, ceil_div(matrix.rows, run), [&](int64_t index, int worker) {
      task(graph::Range{index * run, std::min(run, matrix.rows - index * run)}, worker);
    });
  }
  template <class Task>
  void for_rows(const Task& task) const {
    for_rows(output, task);
  }
};

/// Runs one node, which must outlive it.
class Step {
 public:
  virtual ~Step() = default;

  /// For each thread.
  virtual int64_t scratch_bytes() const { return 0; }
  virtual int64_t shared_scratch_bytes() const { return 0; }
  virtual void load(WeightStore& /*store*/) {}
  virtual void run(const Frame& frame) const = 0;
};

std::unique_ptr<Step> make_step(const graph::Linear& op, int64_t rows, const Context& context,
                                int threads);
std::unique_ptr<Step> make_step(const graph::Attention& op, const graph::Node& node,
                                const Context& context);
std::unique_ptr<Step> make_step(const graph::Mixture& op, const graph::Node& node,
                                const Context& context);
/// For any other node that computes something.
std::unique_ptr<Step> make_row_step(const graph::Node& node);

}  // namespace percepta::backends::cpu
