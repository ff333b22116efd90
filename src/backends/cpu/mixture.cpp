// A mixture of experts, in which each expert runs only on the rows that chose it.
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/step.h"

namespace percepta::backends::cpu {
namespace {

/// A linear is made for a number of rows, so an expert takes its own in batches of a few sizes.
constexpr int64_t kSmallestBatch = 48;
constexpr int64_t kBatchSizes = 4;
constexpr int64_t kLargestBatch = kSmallestBatch * kBatchSizes;
constexpr int64_t kCacheLine = 64;

struct Expert {
  graph::Linear gated;
  graph::Linear down;
  /// For each size of batch, the two linears.
  std::array<std::array<std::unique_ptr<Step>, 2>, kBatchSizes> steps;
};

/// Who has chosen whom. Each expert's results lie together, in the order of its rows.
struct Assignment {
  struct Batch {
    int64_t expert = 0;
    std::span<const int64_t> rows;
    int64_t first_result = 0;
  };
  std::vector<std::vector<int64_t>> rows_of_experts;
  std::vector<Batch> batches;
  graph::Blend sums;

  Assignment(const Matrix& shares, int chosen) : rows_of_experts(shares.columns) {
    for (int64_t r = 0; r < shares.rows; ++r) {
      const float* row = shares.row(r).floats();
      for (int32_t expert = 0, taken = 0; expert < shares.columns && taken < chosen; ++expert) {
        if (row[expert] == 0) continue;
        ++taken;
        rows_of_experts[expert].push_back(r);
        sums.taps.push_back({expert, row[expert]});
      }
      sums.end_row();
    }
    std::vector<int32_t> next_results;
    int64_t results = 0;
    for (int64_t expert = 0; expert < shares.columns; ++expert) {
      next_results.push_back(static_cast<int32_t>(results));
      for (std::span<const int64_t> rest = rows_of_experts[expert]; !rest.empty();) {
        const int64_t count = std::min<int64_t>(std::ssize(rest), kLargestBatch);
        batches.push_back({expert, rest.first(count), results});
        results += round_up(count, kSmallestBatch);
        rest = rest.subspan(count);
      }
    }
    for (graph::Blend::Tap& tap : sums.taps) tap.row = next_results[tap.row]++;
  }
};

/// A task is a batch, which one thread takes through both of its expert's linears.
class MixtureStep : public Step {
 public:
  MixtureStep(const graph::Mixture& op, const graph::Node& node, const Context& context)
      : chosen_(op.chosen),
        stored_(context.stored),
        experts_(op.experts->members.size()),
        result_bytes_((node.rows * op.chosen + std::ssize(experts_) * kSmallestBatch) *
                      node.columns * bytes_of(Type::kF32)) {
    auto expert = experts_.begin();
    for (const auto& [gate, up, down] : op.experts->members) {
      expert->gated = {gate, op.experts->activation, up};
      expert->down = {down};
      for (int64_t size = 0; size < kBatchSizes; ++size) {
        const int64_t rows = (size + 1) * kSmallestBatch;
        expert->steps[size] = {make_step(expert->gated, rows, context, 1),
                               make_step(expert->down, rows, context, 1)};
        for (const auto& step : expert->steps[size]) {
          own_bytes_ = std::max(own_bytes_, round_up(step->scratch_bytes(), kCacheLine));
          common_bytes_ = std::max(common_bytes_, step->shared_scratch_bytes());
        }
      }
      ++expert;
    }
  }

  int64_t scratch_bytes() const override {
    const graph::WeightSource& up = *experts_.front().gated.main.weight;
    return batch_bytes(up.columns) + batch_bytes(up.rows) + own_bytes_ + common_bytes_;
  }
  int64_t shared_scratch_bytes() const override { return result_bytes_; }

  void load(WeightStore& store) override {
    for (const Expert& expert : experts_) {
      for (const auto& pair : expert.steps) {
        for (const auto& step : pair) step->load(store);
      }
    }
  }

  void run(const Frame& frame) const override {
    const Assignment assignment(frame.inputs[1], chosen_);
    const int64_t width = frame.output.columns;
    const Matrix results{{frame.shared_scratch, Type::kF32}, 0, width, width};
    parallel_for(frame.threads, std::ssize(assignment.batches), [&](int64_t index, int worker) {
      run_batch(assignment.batches[index], frame.inputs[0], results, frame.scratch(worker));
    });
    const auto taps = assignment.sums.taps.begin();
    const std::vector<int64_t>& starts = assignment.sums.starts;
    frame.for_rows([&](graph::Range rows, int /*worker*/) {
      for (int64_t r = rows.begin; r < rows.end(); ++r) {
        row_kernels().blend(results, {taps + starts[r], taps + starts[r + 1]}, frame.output.row(r));
      }
    });
  }

 private:
  int64_t batch_bytes(int64_t columns) const {
    return round_up(kLargestBatch * columns * bytes_of(stored_), kCacheLine);
  }

  void run_batch(const Assignment::Batch& batch, const Matrix& x, const Matrix& results,
                 std::byte* scratch) const {
    const Expert& expert = experts_[batch.expert];
    const int64_t rows = round_up(std::ssize(batch.rows), kSmallestBatch);
    const auto take = [&](int64_t columns) {
      std::byte* const first = std::exchange(scratch, scratch + batch_bytes(columns));
      return Matrix{{first, stored_}, rows, columns, columns};
    };
    const std::array stages{take(x.columns), take(expert.gated.main.weight->rows),
                            results.part({batch.first_result, rows})};
    const int64_t row_bytes = x.columns * bytes_of(stored_);
    std::memset(stages[0].first.data, 0, rows * row_bytes);
    for (int64_t r = 0; r < std::ssize(batch.rows); ++r)
      std::memcpy(stages[0].row(r).data, x.row(batch.rows[r]).data, row_bytes);
    for (const int stage : {0, 1}) {
      expert.steps[rows / kSmallestBatch - 1][stage]->run(
          {{&stages[stage], 1}, stages[stage + 1], {}, 1, scratch, 0, scratch + own_bytes_});
    }
  }

  int chosen_;
  Type stored_;
  std::vector<Expert> experts_;
  int64_t result_bytes_;
  // The scratch of a linear: a thread's, and that which its threads would share.
  int64_t own_bytes_ = 0;
  int64_t common_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_step(const graph::Mixture& op, const graph::Node& node,
                                const Context& context) {
  return std::make_unique<MixtureStep>(op, node, context);
}

}  // namespace percepta::backends::cpu
