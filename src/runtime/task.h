// What callers give the scheduler, and what they learn from it.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "backends/backend.h"
#include "runtime/plan.h"
#include "runtime/warnings.h"

namespace percepta::runtime {

/// Collects the steps that run for some tasks, for their caller to read on its own thread.
class Trace {
 public:
  struct Step {
    std::string_view name;  ///< A string literal, so that it outlives the pass.
    double flops = 0;       ///< In a shared pass, the share of this trace's tasks.
    double milliseconds = 0;
  };

  /// Timing each step slows a GPU down.
  explicit Trace(bool times_steps) : times_steps_(times_steps) {}

  bool times_steps() const { return times_steps_; }
  void add(const Step& step) {
    const std::scoped_lock lock(mutex_);
    steps_.push_back(step);
  }
  std::vector<Step> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(steps_, {});
  }

 private:
  bool times_steps_;
  std::mutex mutex_;
  std::vector<Step> steps_;
};

/// One input to encode. What it points to must outlive its ticket.
struct Task {
  const Plan* plan = nullptr;
  std::string name;
  /// Decodes and preprocesses. It is put off until the pieces are nearly needed, so that a long
  /// queue holds few prepared inputs.
  std::function<media::Prepared(int threads, const std::atomic<bool>& is_cancelled)> prepare;
  bool is_prepared = false;  ///< `prepare` then only hands over what the caller has made.
  /// Whether `prepare` takes so long that it gets a thread of its own, while passes go on.
  bool prepares_in_background = false;
  /// Whether `prepare` takes long enough to get such a thread while other callers have tasks.
  bool is_slow_to_prepare = false;
  /// Whether the caller chose the tower's very values, which may then be what overflows it.
  bool has_raw_values = false;
  /// Whether only the pieces that have been demanded are encoded.
  bool is_on_demand = false;
  int64_t bytes = 0;  ///< The memory that the input takes while it is prepared.
  float* rows = nullptr;
  backends::Fence fence;  ///< Must be passed before `rows` are written.
  Warnings* warnings = nullptr;
  /// Whether the task's pieces are looked for in the cache, and kept there.
  bool caches_pieces = false;
  /// With `caches_pieces`, tasks with the same key have the same rows. It may be empty.
  std::string cache_key;
  Trace* trace = nullptr;
};

struct Progress {
  bool is_finished = false;
  bool is_cached = false;  ///< The cache knew the whole input.
  int cached_pieces = 0;   ///< How many pieces' rows came from the cache.
  double done = 0;         ///< From 0 to 1.
  double seconds = 0;      ///< The task's share of the worker's time.
};

}  // namespace percepta::runtime
