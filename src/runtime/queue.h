// The scheduler's bookkeeping: which pieces wait, which run next, and when a task has finished.
#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <list>

#include "runtime/task.h"

namespace percepta::runtime {

/// A task from its submission on. Or a chore, which is anything else that needs the thread team.
struct Work {
  Task task;
  std::function<void()> chore;

  // The queue's, under its mutex.
  std::vector<bool> is_waiting;  ///< For each piece.
  Progress progress;
  std::exception_ptr failure;
  bool is_cancelled = false;
  bool is_prepared = false;
  bool runs_alone = false;
  int turns = 0;  ///< While the worker holds any, it may touch the task's memory.

  // The worker's.
  media::Prepared prepared;
  /// For each piece, the one whose rows it takes. Empty for a stream, which finds its own repeats.
  std::vector<int> originals;
  std::vector<float> for_cache;
  size_t pieces_delivered = 0;

  bool is_wanted() const { return !failure && !is_cancelled; }
};

/// What the worker does next.
struct Turn {
  enum class Kind { kChore, kPrepare, kPass };
  struct Member {
    std::shared_ptr<Work> work;
    std::vector<int> pieces;  ///< In a pass.
    double share = 1;         ///< Of the turn's time and arithmetic.
  };

  Kind kind = Kind::kPass;
  std::vector<Member> members;
};

/// First come, first served. A pass takes the waiting pieces of the oldest task's network, from
/// any caller, up to the budget. Safe from several threads.
class Queue {
 public:
  /// `budget` bounds a pass's working memory, and through it the inputs that are held ahead.
  Queue(int64_t budget, int threads);

  // For callers.
  void add(std::list<std::shared_ptr<Work>> works);
  /// Whether a further task would help to keep the device busy.
  bool has_room() const;
  void cancel(Work& work) noexcept;
  /// Until it has finished, or at most for `patience`.
  Progress wait(const Work& work, std::optional<std::chrono::milliseconds> patience) const noexcept;
  void close() noexcept;

  // For the worker.
  /// Nothing once the queue is closed or, unless it `waits`, if there is nothing to do.
  std::optional<Turn> take(bool waits) noexcept;
  /// Counts a step of a turn. Returns whether anyone still wants the rest.
  bool advance(const Turn& turn, double flops, double seconds) noexcept;
  bool is_wanted(const Work& work) const noexcept;
  void fail(Work& work, const std::exception_ptr& failure) noexcept;
  void satisfy_from_cache(Work& work) noexcept;
  /// For a piece that needs no pass, since it repeats another.
  void skip(Work& work, int piece) noexcept;
  /// The members of a shared pass that failed are tried again, each alone.
  void hand_back(const Turn& turn, const std::exception_ptr& failure) noexcept;

 private:
  bool is_ready(const Work& work) const;
  Turn next_pass(const Work& oldest) const;
  Turn next_preparation(const Turn& pass) const;
  void retire_if_over(Work& work);

  int64_t budget_;
  int64_t most_bytes_ahead_;
  size_t most_prepared_at_once_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  mutable std::condition_variable has_finished_;
  std::list<std::shared_ptr<Work>> unfinished_;
  bool is_closed_ = false;
};

}  // namespace percepta::runtime
