// The scheduler's bookkeeping: which pieces wait, which run next, and when a task has finished.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <list>
#include <map>
#include <thread>

#include "runtime/row_cache.h"
#include "runtime/task.h"

namespace percepta::runtime {

/// A task from its submission until it has finished.
struct TaskState {
  /// Tasks by their keys in the cache. Those with equal keys are in the order in which they came.
  using Keys = std::multimap<std::string_view, const TaskState*>;

  Task task;
  /// In place of a task: any other function that needs the thread team, such as loading weights.
  std::function<void()> function;
  std::thread::id caller = std::this_thread::get_id();

  // The queue writes these, under its mutex.
  std::vector<bool> is_waiting;  ///< One flag for each piece.
  int demanded = 0;              ///< Only this many of the first pieces may run.
  Progress progress;
  std::exception_ptr failure;
  std::atomic<bool> is_cancelled = false;  ///< Decoders read this without the mutex.
  enum class Stage { kNew, kDecoding, kDecoded, kPrepared, kRetired } stage = Stage::kNew;
  bool runs_alone = false;
  int dispatches = 0;  ///< While the worker holds any, it may touch the task's memory.
  uint64_t turn = 0;   ///< The task with the lowest number leads the next pass.
  std::list<std::shared_ptr<TaskState>>::iterator place;  ///< Its place among the unfinished.
  Keys::iterator key_place;

  // Whoever holds a dispatch of the task writes these.
  media::Prepared prepared;
  /// For each piece, the one whose rows it takes. Empty for a stream, which finds its own repeats.
  std::vector<int> originals;
  RowCache::Pieces for_cache;  ///< Empty unless the task has a key.
  size_t pieces_delivered = 0;

  bool is_wanted() const { return !failure && !is_cancelled; }
  void require_wanted() const {
    if (failure) std::rethrow_exception(failure);
    if (is_cancelled) fail(Fault::kCancelled, "encoding was cancelled");
  }
};

/// What the worker does next.
struct Dispatch {
  enum class Kind { kFunction, kBackgroundDecode, kPrepare, kPass };
  /// One task's part in the dispatch.
  struct Part {
    std::shared_ptr<TaskState> state;
    std::vector<int> pieces;  ///< The task's pieces that are in a pass.
    double share = 1;         ///< The task's share of the dispatch's time and arithmetic.
  };

  Kind kind = Kind::kPass;
  std::vector<Part> parts;
};

/// Callers, which are threads, take turns at leading a pass, and each caller's tasks are served in
/// order. A pass is filled up to the budget with other tasks' pieces for the same network. Safe
/// from several threads.
class Queue {
 public:
  /// `budget` bounds a pass's working memory, and through it the inputs that are held ahead.
  Queue(int64_t budget, int threads);

  // For callers.
  /// The tasks must all have one caller.
  void add(std::list<std::shared_ptr<TaskState>> states);
  /// Runs a function on the worker in its turn, waits for it, and throws what it has thrown.
  void run(std::function<void()> function);
  /// Whether a further task would help to keep the device busy.
  bool has_room() const;
  void cancel(TaskState& state) noexcept;
  /// Waits until the task has finished, or at most for `timeout`.
  Progress wait(const TaskState& state,
                std::optional<std::chrono::milliseconds> timeout) const noexcept;
  /// Lets at least the first `pieces` of a task run.
  void demand(TaskState& state, int pieces) noexcept;
  /// Waits until those pieces have their rows, and throws what kept them from it.
  void wait_for_pieces(const TaskState& state, int pieces) const;
  void close() noexcept;

  // For the worker.
  /// Returns nothing once the queue is closed or, unless it `waits`, if there is nothing to do.
  std::optional<Dispatch> take(bool waits) noexcept;
  /// Counts a step of a dispatch. Returns whether anyone still wants the rest.
  bool advance(const Dispatch& dispatch, double flops, double seconds) noexcept;
  /// Counts work that is one task's alone. Returns whether the task is still wanted.
  bool advance(TaskState& state, double flops) noexcept;
  void fail(TaskState& state, const std::exception_ptr& failure) noexcept;
  void satisfy_from_cache(TaskState& state) noexcept;
  /// Counts a piece of a pass whose rows came from the cache.
  void count_cached(TaskState& state, int piece) noexcept;
  /// Takes out a piece that needs no pass, since it repeats another.
  void skip(TaskState& state, int piece) noexcept;
  /// Whether a task of any other caller than this task's could run now.
  bool has_work_of_others(const TaskState& state) const noexcept;
  /// Leaves a part of a pass only its first `count` pieces. The rest wait for a later pass.
  void shorten(Dispatch::Part& part, size_t count) noexcept;
  /// The tasks of a shared pass that failed are tried again, each alone.
  void hand_back(const Dispatch& dispatch, const std::exception_ptr& failure) noexcept;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// The counts of one caller's tasks.
  struct Caller {
    int unfinished = 0;
    int started = 0;  ///< Those past `Stage::kNew`, unless they are on demand and so may be idle.
    int background_decodes = 0;
    bool is_newcomer = true;  ///< It has led no pass since it last had no tasks.
  };

  bool is_shared() const { return callers_.size() > 1; }
  int most_tasks_ahead() const;
  size_t size_class_of(const Task& task) const;
  int64_t all_bytes_held() const { return bytes_held_[0] + bytes_held_[1]; }
  /// Adds a task to the counts of those that have started or, with a `sign` of -1, takes it out.
  void count_as_started(const TaskState& state, int sign);
  bool awaits_background_decode(const TaskState& state) const;
  bool may_start(const TaskState& state) const;
  bool is_ready(const TaskState& state) const;
  bool goes_first(const TaskState& state) const;
  std::shared_ptr<TaskState> next_leader() const;
  Dispatch next_pass(const std::shared_ptr<TaskState>& leader) const;
  Dispatch next_preparation(const Dispatch& pass) const;
  Dispatch dispatch_for(const std::shared_ptr<TaskState>& leader);
  void retire_if_over(TaskState& state, Lock& lock);

  int64_t budget_;
  int64_t most_bytes_ahead_;
  int threads_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  mutable std::condition_variable has_finished_;
  std::list<std::shared_ptr<TaskState>> unfinished_;
  TaskState::Keys keys_;  ///< The unfinished tasks that have a key.
  uint64_t last_turn_ = 0;
  /// Newcomers go first at every other pass only, so that they cannot starve the rest.
  bool favours_newcomers_ = true;
  std::map<std::thread::id, Caller> callers_;  ///< Those that have unfinished tasks.
  /// The memory of the small tasks and of the large ones that are past `Stage::kNew`.
  std::array<int64_t, 2> bytes_held_{};
  int background_decodes_ = 0;
  bool is_closed_ = false;
};

}  // namespace percepta::runtime
