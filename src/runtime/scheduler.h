#pragma once

#include <atomic>
#include <span>

#include "runtime/worker.h"

namespace percepta::runtime {

/// A submitted task. Destroying it cancels the task, and waits until its memory is let go. It must
/// not outlive its scheduler.
class Ticket {
 public:
  Ticket(Queue& queue, std::shared_ptr<Work> work) : queue_(&queue), work_(std::move(work)) {}
  Ticket(Ticket&&) = default;
  Ticket& operator=(Ticket&&) = delete;
  ~Ticket();

  /// Until the task has finished, or at most for `patience`.
  Progress wait(std::optional<std::chrono::milliseconds> patience = {}) const;
  /// Of a finished task: throws what kept it from getting its rows.
  void require_success() const;
  /// Returns at once.
  void cancel() const noexcept;

 private:
  Queue* queue_;
  std::shared_ptr<Work> work_;
};

/// Encodes the tasks of all of an encoder's callers on one thread team, in common passes. Each
/// succeeds or fails by itself. Safe from several threads.
class Scheduler {
 public:
  Scheduler(const backends::Backend& backend, const Compiler& compiler, int threads, int64_t budget,
            int64_t cache_bytes)
      : cache_(cache_bytes), engine_{backend, compiler, cache_, threads, budget} {}
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  int64_t budget() const { return engine_.budget; }
  /// Whether tasks should have cache keys.
  bool caches() const { return cache_.most_bytes() > 0; }
  bool has_room() { return queue().has_room(); }

  std::vector<Ticket> submit(std::vector<Task> tasks);
  /// Runs `chore` on the team's thread, between two passes, and waits for it.
  void run(std::function<void()> chore);

 private:
  struct Started;

  Queue& queue();

  RowCache cache_;
  Engine engine_;
  std::atomic<Started*> started_ = nullptr;
};

}  // namespace percepta::runtime
