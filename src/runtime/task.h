// What callers give the scheduler, and what they learn from it.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "backends/backend.h"
#include "runtime/plan.h"

namespace percepta::runtime {

/// Collects the steps that run for some tasks, for their caller to read on its own thread.
class Trace {
 public:
  struct Step {
    std::string_view name;  ///< A literal.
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
  std::function<media::Prepared(int threads)> prepare;
  int64_t bytes = 0;  ///< What the input takes while it is prepared.
  float* rows = nullptr;
  backends::Fence fence;  ///< Of `rows`.
  /// Tasks with the same key have the same rows. Empty for one that is not to be cached.
  std::string cache_key;
  Trace* trace = nullptr;
};

struct Progress {
  bool is_finished = false;
  bool is_cached = false;  ///< Its rows came from the cache.
  double done = 0;         ///< From 0 to 1.
  double seconds = 0;      ///< Its share of the worker's time.
};

}  // namespace percepta::runtime
