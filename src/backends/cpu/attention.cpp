#include <vector>

#include "backends/cpu/cpu.h"
#include "backends/cpu/step.h"

namespace percepta::backends::cpu {
namespace {

/// Quantizing pays only if each row then meets many others.
bool suits_int8(const graph::Attention& op, const graph::Node& node, const Context& context) {
  constexpr int64_t kLeastQueries = 256;
  return context.precision == Precision::kInt8 && is_native(Precision::kInt8) && !op.grid &&
         node.rows >= kLeastQueries * std::ssize(*op.segments);
}

const AttentionKernels& kernels_for(const graph::Attention& op, const graph::Node& node,
                                    const Context& context) {
  // On AMX the exponentials set the pace, so int8 would gain nothing.
  const AttentionKernels* const amx = amx_attention_kernels();
  if (amx != nullptr && context.operands == Type::kBf16 && !op.grid) return *amx;
  return suits_int8(op, node, context) ? int8_attention_kernels(context.operands)
                                       : attention_kernels(context.operands);
}

/// A task is one head of a run of queries. It lays out the keys for itself, a block at a time, so
/// memory does not grow with their number.
class AttentionStep : public Step {
 public:
  AttentionStep(const graph::Attention& op, const graph::Node& node, const Context& context)
      : op_(op),
        kernels_(kernels_for(op, node, context)),
        width_(node.columns / op.heads),
        grid_(op.grid.value_or(Size{})) {
    // Long runs spread the cost of laying out the keys, but their state must stay in the cache.
    constexpr int64_t kTasksPerThread = 4;
    const int64_t tile = kernels_.query_tile;
    const int64_t tile_bytes =
        kernels_.scratch_bytes(tile, width_, grid_) - kernels_.scratch_bytes(0, width_, grid_);
    const int64_t fair_share = node.rows * op.heads / (kTasksPerThread * context.threads * tile);
    const int64_t most_tiles =
        std::max<int64_t>(1, std::min(kernels_.state_bytes / tile_bytes, fair_share));
    for (const auto& [queries, keys] : *op.segments) {
      const int64_t tiles = ceil_div(queries.size, tile);
      const int64_t length = ceil_div(tiles, ceil_div(tiles, most_tiles)) * tile;
      longest_ = std::max(longest_, length);
      for (int64_t first = queries.begin; first < queries.end(); first += length) {
        runs_.push_back({{first, std::min(length, queries.end() - first)}, keys});
      }
    }
    // A head's task looks ahead to the next's, so that should follow on the same thread.
    const int64_t spare = std::ssize(runs_) * op.heads / (4 * kTasksPerThread * context.threads);
    heads_at_once_ = std::clamp<int64_t>(spare, 1, op.heads);
  }

  int64_t scratch_bytes() const override { return kernels_.scratch_bytes(longest_, width_, grid_); }

  void run(const Frame& frame) const override {
    const int64_t tasks = std::ssize(runs_) * op_.heads;
    parallel_for(frame.threads, ceil_div(tasks, heads_at_once_), [&](int64_t group, int worker) {
      for (int64_t index = group * heads_at_once_;
           index < std::min(tasks, (group + 1) * heads_at_once_); ++index)
        run_task(frame, index, worker);
    });
  }

 private:
  void run_task(const Frame& frame, int64_t index, int worker) const {
    const auto& inputs = frame.inputs;
    const int64_t heads_per_key_head = inputs[0].columns / inputs[1].columns;
    const auto& [queries, keys] = runs_[index / op_.heads];
    const int64_t head = index % op_.heads;
    const graph::Range columns{head * width_, width_};
    const graph::Range key_columns{head / heads_per_key_head * width_, width_};
    AttentionTask task{.q = inputs[0].part(queries, columns),
                       .k = inputs[1].part(keys, key_columns),
                       .v = inputs[2].part(keys, key_columns),
                       .out = frame.output.part(queries, columns),
                       .rotations = op_.rotations.get(),
                       .first_query = queries.begin,
                       .first_key = keys.begin,
                       .grid = grid_};
    if (op_.grid) {
      const Matrix& table = inputs[4];
      task.position_q = inputs[3].part(queries, columns);
      task.table = table.part({0, table.rows}, {columns.begin % table.columns, width_});
    }
    kernels_.attend(task, frame.scratch(worker));
  }

  const graph::Attention& op_;
  const AttentionKernels& kernels_;
  int64_t width_;
  Size grid_;
  std::vector<graph::Segment> runs_;
  int64_t longest_ = 0;
  int64_t heads_at_once_ = 1;
};

}  // namespace

std::unique_ptr<Step> make_step(const graph::Attention& op, const graph::Node& node,
                                const Context& context) {
  return std::make_unique<AttentionStep>(op, node, context);
}

}  // namespace percepta::backends::cpu
