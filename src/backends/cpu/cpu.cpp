#include "backends/cpu/cpu.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <list>
#include <mutex>

#include "backends/cpu/step.h"
#include "base/error.h"
#include "base/isa.h"
#include "graph/fusion.h"

namespace percepta::backends::cpu {
namespace {

/// Working memory, kept from run to run so that a warm one takes no page fault. There are as many
/// buffers as there have been runs at once.
class Workspaces {
 public:
  class Lease {
   public:
    Lease(Workspaces& pool, int64_t bytes) : pool_(pool) {
      {
        const std::scoped_lock lock(pool.mutex_);
        if (!pool.idle_.empty()) held_.splice(held_.end(), pool.idle_, pool.idle_.begin());
      }
      if (held_.empty() || held_.front().size() < bytes) {
        held_.clear();
        held_.emplace_back(bytes);
      }
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::scoped_lock lock(pool_.mutex_);
      pool_.idle_.splice(pool_.idle_.begin(), held_);
    }

    std::byte* data() const { return held_.front().data(); }

   private:
    Workspaces& pool_;
    std::list<Buffer> held_;  ///< A list, since handing a node back cannot fail.
  };

 private:
  std::mutex mutex_;
  std::list<Buffer> idle_;
};

/// What a back end's programs share.
struct Shared {
  Shared(Precision precision, int threads)
      : context(context_for(precision, threads)), weights(threads) {}

  Context context;
  std::mutex loading;
  WeightStore weights;
  Workspaces workspaces;
};

/// Null for a node that computes nothing.
std::unique_ptr<Step> step_of(const graph::Node& node, const Context& context) {
  if (node.is_view() || node.is<graph::Constant>()) return nullptr;
  if (const auto* op = std::get_if<graph::Linear>(&node.op))
    return make_step(*op, node.rows, context, context.threads);
  if (const auto* op = std::get_if<graph::Mixture>(&node.op)) return make_step(*op, node, context);
  if (const auto* op = std::get_if<graph::Attention>(&node.op))
    return make_step(*op, node, context);
  return make_row_step(node);
}

class CpuProgram : public Program {
 public:
  CpuProgram(graph::Nodes nodes, Shared& shared)
      : shared_(shared),
        schedule_(graph::schedule(
            graph::fuse(std::move(nodes)), shared.context.stored,
            shared.context.gemm.uses_amx() ? graph::spread_rows : graph::dense_rows)),
        constants_(schedule_.nodes.size()) {
    constexpr int64_t kPage = 4096;
    for (const graph::Node& node : schedule_.nodes) {
      if (const auto& step = steps_.emplace_back(step_of(node, shared.context))) {
        scratch_bytes_ = std::max(scratch_bytes_, round_up(step->scratch_bytes(), kPage));
        shared_scratch_bytes_ = std::max(shared_scratch_bytes_, step->shared_scratch_bytes());
      }
    }
  }

  int64_t working_bytes() const override {
    return schedule_.arena_bytes + shared_.context.threads * scratch_bytes_ + shared_scratch_bytes_;
  }

  void load() override {
    if (loaded_) return;
    const std::scoped_lock lock(shared_.loading);
    if (loaded_) return;
    shared_.weights.sweep();
    for (size_t id = 0; id < steps_.size(); ++id) {
      if (steps_[id]) steps_[id]->load(shared_.weights);
      if (const auto* op = std::get_if<graph::Constant>(&schedule_.nodes[id].op)) {
        constants_[id] = shared_.weights.floats(op->weight);
      }
    }
    shared_.weights.fill();
    loaded_ = true;
  }

  void run(std::span<const PieceData> pieces, const ResultSink& sink,
           const StepObserver& observer) override {
    load();
    const Workspaces::Lease workspace(shared_.workspaces, working_bytes());
    std::byte* const arena = workspace.data() + shared_.context.threads * scratch_bytes_;
    std::vector<Matrix> inputs;
    for (size_t id = 0; id < steps_.size(); ++id) {
      if (!steps_[id]) continue;
      const graph::Node& node = schedule_.nodes[id];
      inputs.clear();
      for (const int input : node.inputs) inputs.push_back(matrix_of(input, arena));
      steps_[id]->run({inputs, matrix_of(id, arena), pieces, shared_.context.threads,
                       workspace.data(), scratch_bytes_, arena + schedule_.arena_bytes});
      observer(node);
    }
    sink(matrix_of(steps_.size() - 1, arena).first.floats());
  }

 private:
  Matrix matrix_of(size_t id, std::byte* arena) const {
    const graph::Slot& slot = schedule_.slots[id];
    std::byte* const base = slot.constant < 0 ? arena : Row(constants_[slot.constant]).data;
    const graph::Node& node = schedule_.nodes[id];
    return {{base + slot.offset, slot.type}, node.rows, node.columns, slot.stride};
  }

  Shared& shared_;
  graph::Schedule schedule_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<const float*> constants_;
  int64_t scratch_bytes_ = 0;
  int64_t shared_scratch_bytes_ = 0;
  std::atomic<bool> loaded_ = false;
};

class CpuBackend : public Backend {
 public:
  CpuBackend(Precision precision, int threads)
      : precision_(precision), shared_(precision, threads) {}

  std::unique_ptr<Program> compile(graph::Nodes nodes) override {
    return std::make_unique<CpuProgram>(std::move(nodes), shared_);
  }
  Precision precision() const override { return precision_; }
  std::string kernels() const override {
    return fmt::format("{}, {}", name_of(active_isa()), shared_.context.gemm.name());
  }
  bool keeps_weights_compact() const override { return shared_.context.gemm.takes_compact(); }
  int64_t weight_bytes() const override { return shared_.weights.bytes(); }

  double measure_peak() const override {
    constexpr int kTrials = 10;
    constexpr int64_t kRounds = 2'000'000;
    const int threads = shared_.context.threads;
    const auto spin =
        Gemm(kernels_of(precision_).is_native() ? precision_ : Precision::kF32).kernels().spin;
    double best = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      const auto began = std::chrono::steady_clock::now();
      parallel_for(threads, threads, [&](int64_t /*task*/, int /*worker*/) { spin(kRounds); });
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;
      best = std::max(best, threads * spin(1) * kRounds / elapsed.count());
    }
    return best;
  }

 private:
  Precision precision_;
  Shared shared_;
};

}  // namespace

Context context_for(Precision precision, int threads) {
  const Precision storage = kernels_of(precision).storage();
  const Precision wide = precision == Precision::kInt8 ? fastest_accurate_precision() : precision;
  return {.threads = threads,
          .precision = precision,
          .wide_precision = wide,
          .stored = info_of(storage).operands,
          .gemm = Gemm(precision),
          .stored_gemm = Gemm(storage),
          .wide_gemm = Gemm(wide),
          .f32_gemm = Gemm(Precision::kF32),
          .pads_short_rows = std::getenv("PERCEPTA_QUANTIZE_SHORT_ROWS") != nullptr};
}

std::vector<Offer> offers() {
  const auto open = [](const DeviceOptions& options) {
    const Precision chosen = options.precision.value_or(fastest_accurate_precision());
    if (!kernels_of(chosen).is_native()) {
      options.log(
          LogLevel::kWarning,
          fmt::format("this CPU lacks {} instructions, so that precision saves memory but no time",
                      graph::name_of(chosen)));
    }
    return std::make_unique<CpuBackend>(chosen, options.threads);
  };
  return {{"cpu", fmt::format("This machine's processor, with {}", name_of(active_isa())), open}};
}

}  // namespace percepta::backends::cpu
