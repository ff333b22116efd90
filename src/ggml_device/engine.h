#pragma once

#include <optional>
#include <span>

#include "backends/cpu/step.h"
#include "ggml_device/team.h"
#include "ggml_device/weights.h"

namespace percepta::ggml_device {

/// Memory for one matrix, which is kept from node to node so that it takes no page fault.
class Staging {
 public:
  /// The earlier matrix is lost.
  cpu::Matrix matrix(cpu::Type type, int64_t rows, int64_t columns, const cpu::Context& context);
  /// A copy of `from`, whose first `column_axes` axes make up a row.
  cpu::Matrix copy(const Strided& from, int column_axes, cpu::Type type,
                   const cpu::Context& context);

 private:
  Buffer memory_;
};

/// What one of the device's back ends keeps from graph to graph.
class Engine {
 public:
  Engine(graph::Precision precision, int threads);

  void set_threads(int threads);
  const cpu::Context& context() const { return context_; }
  Team& team() { return *team_; }
  Weights& weights() { return weights_; }

  /// Runs a step of the CPU back end on the host's memory.
  void run(cpu::Step& step, std::span<const cpu::Matrix> inputs, const cpu::Matrix& output);

  Staging& staged_input() { return staged_input_; }
  /// For attention's queries, keys, values and result.
  std::array<Staging, 4>& staged_heads() { return staged_heads_; }

 private:
  cpu::Context context_;
  std::unique_ptr<Team> team_;
  Weights weights_;
  Buffer scratch_;
  Staging staged_input_;
  std::array<Staging, 4> staged_heads_;
};

}  // namespace percepta::ggml_device
