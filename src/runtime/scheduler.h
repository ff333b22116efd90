#pragma once

#include <atomic>
#include <span>

#include "runtime/worker.h"

namespace percepta::runtime {

/// A submitted task. Destroying it cancels the task, and waits until its memory is let go. It must
/// not outlive its scheduler.
class Ticket {
 public:
  Ticket(Queue& queue, std::shared_ptr<TaskState> state)
      : queue_(&queue), state_(std::move(state)) {}
  Ticket(Ticket&&) = default;
  Ticket& operator=(Ticket&&) = delete;
  ~Ticket();

  /// Waits until the task has finished, or at most for `timeout`.
  Progress wait(std::optional<std::chrono::milliseconds> timeout = {}) const;
  /// Lets a task that is on demand run to its end.
  void demand_all() const;
  /// Has it run until its first `count` rows are written, and throws what kept it from that.
  void wait_for_rows(int64_t count) const;
  /// Throws what kept a finished task from getting its rows.
  void require_success() const;
  /// Does not wait for the pass in which the task may be.
  void cancel() const noexcept;

 private:
  Queue* queue_;
  std::shared_ptr<TaskState> state_;
};

/// Encodes the tasks of all of an encoder's callers on one thread team, in common passes. Each
/// succeeds or fails by itself. Safe from several threads.
class Scheduler {
 public:
  Scheduler(const backends::Backend& backend, const Compiler& compiler, int threads, int64_t budget,
            int64_t cache_bytes)
      : caches_(cache_bytes > 0),
        cache_(caches_ ? cache_bytes : kBytesForJobs),
        engine_{backend, compiler, cache_, threads, budget} {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  int64_t budget() const { return engine_.budget; }
  /// Whether every task should be cached. Otherwise only jobs use the cache.
  bool caches() const { return caches_; }
  bool has_room() { return queue().has_room(); }

  std::vector<Ticket> submit(std::vector<Task> tasks);
  /// Runs `function` on the team's thread, between two passes, and waits for it.
  void run(std::function<void()> function);

 private:
  struct Started;
  static constexpr int64_t kBytesForJobs = int64_t{64} << 20;

  Queue& queue();

  bool caches_;
  RowCache cache_;
  Engine engine_;
  std::atomic<Started*> started_ = nullptr;
};

}  // namespace percepta::runtime
