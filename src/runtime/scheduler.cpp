#include "runtime/scheduler.h"

#include <limits>

#include "base/error.h"
#include "os/os.h"

namespace percepta::runtime {

Ticket::~Ticket() {
  if (state_ == nullptr) return;
  cancel();
  wait();
}

Progress Ticket::wait(std::optional<std::chrono::milliseconds> timeout) const {
  return queue_->wait(*state_, timeout);
}

void Ticket::demand_all() const { queue_->demand(*state_, std::numeric_limits<int>::max()); }

void Ticket::wait_for_rows(int64_t count) const {
  int pieces = 0;
  for (const families::PromptLayout::Run& run : state_->task.plan->layout.runs()) {
    if (count <= 0) break;
    pieces = std::max({pieces, run.piece + 1, 1});  // Separators come with the first piece.
    count -= run.count;
  }
  queue_->demand(*state_, pieces);
  queue_->wait_for_pieces(*state_, pieces);
}

void Ticket::require_success() const { state_->require_wanted(); }

void Ticket::cancel() const noexcept { queue_->cancel(*state_); }

/// A forked child inherits the worker's memory but not its thread. It abandons that worker, which
/// can be neither used nor joined, and starts its own.
struct Scheduler::Started {
  explicit Started(const Engine& engine) : worker(engine) {}

  bool is_ours() const { return process == os::process_id(); }

  int64_t process = os::process_id();
  Worker worker;
};

Scheduler::~Scheduler() {
  const Started* started = started_;
  if (started != nullptr && started->is_ours()) delete started;
}

/// The thread starts on first use, so that an encoder that only plans has none.
Queue& Scheduler::queue() {
  Started* started = started_;
  if (started == nullptr || !started->is_ours()) {
    auto fresh = std::make_unique<Started>(engine_);
    if (started_.compare_exchange_strong(started, fresh.get())) started = fresh.release();
  }
  return started->worker.queue();
}

std::vector<Ticket> Scheduler::submit(std::vector<Task> tasks) {
  Queue& line = queue();
  std::vector<std::shared_ptr<TaskState>> all;
  std::list<std::shared_ptr<TaskState>> to_run;
  for (Task& task : tasks) {
    const auto& state = all.emplace_back(std::make_shared<TaskState>());
    state->task = std::move(task);
    if (engine_.recall(state->task)) {
      state->progress = {.is_finished = true,
                         .is_cached = true,
                         .cached_pieces = static_cast<int>(state->task.plan->pieces.size()),
                         .done = 1};
    } else {
      to_run.push_back(state);
    }
  }
  std::vector<Ticket> tickets;
  tickets.reserve(all.size());
  line.add(std::move(to_run));  // Nothing may fail after this, or a task would run unowned.
  for (const auto& state : all) tickets.emplace_back(line, state);
  return tickets;
}

void Scheduler::run(std::function<void()> function) { queue().run(std::move(function)); }

}  // namespace percepta::runtime
