#include <vector>

#include "backends/cpu/step.h"

namespace percepta::backends::cpu {
namespace {

/// By the segment alone, so that its rows do not depend on what else is in the batch.
const AttentionKernels& kernels_for(const graph::Segment& segment, const graph::Attention& op,
                                    int64_t head_width, const Context& context) {
  if (op.grid || op.soft_cap > 0 || segment.band.is_limited())
    return float_attention(context.stored);
  // On AMX the exponentials set the pace, so integers would gain nothing.
  if (context.stored == Type::kBf16 && amx_attention() != nullptr) return *amx_attention();
  for (const Precision precision : {context.precision, context.wide_precision}) {
    const auto find = kernels_of(precision).quantized_attention;
    const AttentionKernels* const quantized = find != nullptr ? find(context.stored) : nullptr;
    if (quantized != nullptr && segment.queries.size >= quantized->fewest_queries &&
        head_width <= kMostScaledAlike)
      return *quantized;
  }
  return float_attention(context.stored);
}

/// A task is one head of a run of queries. It lays out the keys for itself, a block at a time, so
/// memory does not grow with their number.
class AttentionStep : public Step {
 public:
  AttentionStep(const graph::Attention& op, const graph::Node& node, const Context& context)
      : op_(op), width_(node.columns / op.heads), grid_(op.grid.value_or(Size{})) {
    for (const graph::Segment& segment : *op.segments)
      add_runs(segment, kernels_for(segment, op, width_, context), node.rows, context.threads);
    // A head's task looks ahead to the next's, so that should follow on the same thread.
    constexpr int64_t kTasksPerThread = 16;
    const int64_t spare = std::ssize(runs_) * op.heads / (kTasksPerThread * context.threads);
    heads_at_once_ = std::clamp<int64_t>(spare, 1, op.heads);
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const Frame& frame) const override {
    const int64_t tasks = std::ssize(runs_) * op_.heads;
    parallel_for(frame.threads, ceil_div(tasks, heads_at_once_), [&](int64_t group, int worker) {
      for (int64_t index = group * heads_at_once_;
           index < std::min(tasks, (group + 1) * heads_at_once_); ++index)
        run_task(frame, index, worker);
    });
  }

 private:
  struct Run : graph::Segment {
    const AttentionKernels* kernels;
  };

  /// Long runs spread the cost of laying out the keys, but their state must stay in the cache.
  void add_runs(const graph::Segment& segment, const AttentionKernels& kernels, int64_t all_queries,
                int threads) {
    constexpr int64_t kFewestQueries = 48;
    const auto& [queries, keys, band] = segment;
    const int64_t tile = kernels.query_tile;
    const int64_t tile_bytes =
        kernels.scratch_bytes(tile, width_, grid_) - kernels.scratch_bytes(0, width_, grid_);
    const int64_t most_tiles = std::max<int64_t>(1, kernels.state_bytes / tile_bytes);
    const int64_t tiles = ceil_div(queries.size, tile);
    const int64_t longest = ceil_div(tiles, ceil_div(tiles, most_tiles)) * tile;
    for (int64_t first = queries.begin; first < queries.end(); first = runs_.back().queries.end()) {
      const int64_t share = next_share((all_queries - first) * op_.heads, threads);
      const int64_t rest = queries.end() - first;
      int64_t wanted = std::max(share, kFewestQueries);
      if (rest - wanted < kFewestQueries / 2) wanted = rest;
      const int64_t length = std::min(longest, round_up(wanted, tile));
      scratch_bytes_ = std::max(scratch_bytes_, kernels.scratch_bytes(length, width_, grid_));
      runs_.push_back({{{first, std::min(length, rest)}, keys, band}, &kernels});
    }
  }

  void run_task(const Frame& frame, int64_t index, int worker) const {
    const auto& inputs = frame.inputs;
    const int64_t heads_per_key_head = inputs[0].columns / inputs[1].columns;
    const Run& run = runs_[index / op_.heads];
    const auto& [queries, keys, band] = static_cast<const graph::Segment&>(run);
    const int64_t head = index % op_.heads;
    const graph::Range columns{head * width_, width_};
    const graph::Range key_columns{head / heads_per_key_head * width_, width_};
    AttentionTask task{.q = inputs[0].part(queries, columns),
                       .k = inputs[1].part(keys, key_columns),
                       .v = inputs[2].part(keys, key_columns),
                       .out = frame.output.part(queries, columns),
                       .scale = op_.scale,
                       .soft_cap = op_.soft_cap,
                       .band = band,
                       .rotations = op_.rotations.get(),
                       .first_query = queries.begin,
                       .first_key = keys.begin,
                       .grid = grid_};
    if (op_.grid) {
      const Matrix& table = inputs[4];
      task.position_q = inputs[3].part(queries, columns);
      task.table = table.part({0, table.rows}, {columns.begin % table.columns, width_});
    }
    run.kernels->attend(task, frame.scratch(worker));
  }

  const graph::Attention& op_;
  int64_t width_;
  Size grid_;
  std::vector<Run> runs_;
  int64_t scratch_bytes_ = 0;
  int64_t heads_at_once_ = 1;
};

}  // namespace

std::unique_ptr<Step> make_step(const graph::Attention& op, const graph::Node& node,
                                const Context& context) {
  return std::make_unique<AttentionStep>(op, node, context);
}

}  // namespace percepta::backends::cpu
