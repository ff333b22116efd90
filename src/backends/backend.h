#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "base/error.h"
#include "base/pixels.h"
#include "graph/arena.h"
#include "graph/graph.h"

namespace percepta::backends {

/// Is given the result's dense rows, which last only for the call.
using ResultSink = std::function<void(const float* rows)>;

/// Is told of each node once it has run. It may throw to end the run.
using StepObserver = std::function<void(const graph::Node&)>;

/// Of the matrix products' operands. Sums, softmax, norms and the residual stream are always f32.
using Precision = graph::Type;

constexpr std::string_view name_of(Precision precision) {
  return precision == Precision::kF32 ? "f32" : precision == Precision::kBf16 ? "bf16" : "int8";
}

/// A graph made ready for one back end. Several threads may run it at once.
class Program {
 public:
  virtual ~Program() = default;

  /// What a run needs besides the weights.
  virtual int64_t working_bytes() const = 0;
  /// Reads and packs the weights that no earlier program has. A run does so if need be.
  virtual void load() = 0;
  virtual void run(std::span<const PieceData> pieces, const ResultSink& sink,
                   const StepObserver& observer) = 0;
};

/// Runs graphs on one device, and keeps their weights. It must outlive its programs.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Cheap: touches no weight, so that an input can be planned without loading the model.
  virtual std::unique_ptr<Program> compile(graph::Nodes nodes) = 0;

  virtual Precision precision() const = 0;
  /// For a person: what will run.
  virtual std::string kernels() const = 0;
  /// The memory that the loaded weights take.
  virtual int64_t weight_bytes() const = 0;
  /// The most operations a second that the device's multipliers can do in this precision.
  virtual double measure_peak() const {
    fail(Fault::kArgument, "this device cannot measure its peak");
  }
};

}  // namespace percepta::backends
