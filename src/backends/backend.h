#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/buffer.h"
#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/parallel.h"
#include "base/pixels.h"
#include "graph/arena.h"
#include "graph/graph.h"

namespace percepta::backends {

/// Is given the result's dense rows, which last only for the call. They may be in the device's
/// memory, and so are read with `Backend::deliver`.
using ResultSink = std::function<void(const float* rows)>;

/// Is told of each node once it has run. It may throw to end the run.
using StepObserver = std::function<void(const graph::Node&)>;

/// Waits for a run that was launched, and calls its sink.
using Completion = std::function<void()>;

/// Waits until a caller's buffer may be written to.
using Fence = std::function<void()>;

/// Floats to copy from a result, or from the host, to a caller's buffer.
struct Transfer {
  const float* from = nullptr;
  float* to = nullptr;
  int64_t count = 0;
};

/// Memory for rows. It may outlive its back end.
struct RowBuffer {
  std::shared_ptr<float> floats;
  std::optional<int> cuda_device;  ///< Unless it is the host's memory.
};

using graph::Precision;

/// A graph made ready for one back end. Several threads may run it at once.
class Program {
 public:
  virtual ~Program() = default;

  /// What a run needs besides the weights.
  virtual int64_t working_bytes() const = 0;
  /// Reads and packs the weights that no earlier program has. A run does so if need be.
  virtual void load() = 0;
  /// Tells `observer` of each node just as it ends, so that it can be timed.
  virtual void run(std::span<const PieceData> pieces, const ResultSink& sink,
                   const StepObserver& observer) = 0;
  /// The fastest way to run, which may tell of many nodes at once. If it returns a completion, the
  /// device is still at work, but has no more need of `pieces`.
  virtual Completion launch(std::span<const PieceData> pieces, const ResultSink& sink,
                            const StepObserver& observer) {
    run(pieces, sink, observer);
    return nullptr;
  }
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
  /// Whether its f32 matrices stay in their compact forms.
  virtual bool keeps_weights_compact() const { return false; }
  /// The memory that the loaded weights take.
  virtual int64_t weight_bytes() const = 0;
  /// The most operations a second that the device's arithmetic units can do in this precision.
  virtual double measure_peak() const {
    fail(Fault::kArgument, "this device cannot measure its peak");
  }
  /// The working memory of a pass that keeps the device busy.
  virtual int64_t usual_budget() const { return int64_t{64} << 20; }

  /// Copies on up to so many of the host's threads, and returns whether all the floats are finite.
  virtual bool deliver(std::span<const Transfer> transfers, int threads) const {
    constexpr int64_t kChunk = 1 << 15;
    std::atomic<bool> all_finite = true;
    for (const Transfer& transfer : transfers) {
      parallel_for(threads, ceil_div(transfer.count, kChunk), [&](int64_t chunk, int /*worker*/) {
        const int64_t first = chunk * kChunk;
        const std::span floats(transfer.from + first, std::min(kChunk, transfer.count - first));
        std::ranges::copy(floats, transfer.to + first);
        if (!are_finite(floats)) all_finite = false;
      });
    }
    return all_finite;
  }
  /// For the work that is on a caller's stream by now. Null if the buffer needs none.
  virtual Fence fence(const float* /*buffer*/, void* /*stream*/) const { return nullptr; }
  /// In the device's own memory, if callers can use that.
  virtual RowBuffer allocate(int64_t floats) const {
    const auto buffer = std::make_shared<Buffer>(floats * int64_t{sizeof(float)});
    return {{buffer, reinterpret_cast<float*>(buffer->data())}};
  }
};

struct DeviceOptions {
  std::optional<Precision> precision;  ///< By default the fastest but for int8.
  int threads = 1;
  Log log = [](LogLevel, const std::string&) {};
};

/// A device that can be used.
struct Offer {
  std::string name;
  std::string description;
  std::function<std::unique_ptr<Backend>(const DeviceOptions&)> open;
};

/// The name of one among several devices of a kind.
inline std::string numbered(const std::string& kind, int index) {
  return index == 0 ? kind : fmt::format("{}:{}", kind, index);
}

/// The precisions of CUDA and of ggml's devices.
inline constexpr std::array kFloatPrecisions{Precision::kF32, Precision::kBf16};

inline bool suits(const DeviceOptions& options, std::span<const Precision> offered) {
  return !options.precision || std::ranges::count(offered, *options.precision) > 0;
}

inline void require_precision(std::string_view device, const DeviceOptions& options,
                              std::span<const Precision> offered) {
  if (suits(options, offered)) return;
  std::string names;
  for (const Precision precision : offered) names += fmt::format("{}, ", name_of(precision));
  fail(Fault::kArgument, "the device {} has no {}; choose {}or the cpu device", device,
       name_of(*options.precision), names);
}

}  // namespace percepta::backends
