#include "runtime/scheduler.h"

#include "base/error.h"
#include "os/os.h"

namespace percepta::runtime {

Ticket::~Ticket() {
  if (work_ == nullptr) return;
  cancel();
  wait();
}

Progress Ticket::wait(std::optional<std::chrono::milliseconds> patience) const {
  return queue_->wait(*work_, patience);
}

void Ticket::require_success() const {
  if (work_->failure) std::rethrow_exception(work_->failure);
  if (work_->is_cancelled) fail(Fault::kCancelled, "encoding was cancelled");
}

void Ticket::cancel() const noexcept { queue_->cancel(*work_); }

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
  std::vector<std::shared_ptr<Work>> all;
  std::list<std::shared_ptr<Work>> to_run;
  for (Task& task : tasks) {
    const auto& work = all.emplace_back(std::make_shared<Work>(Work{std::move(task)}));
    if (engine_.recall(work->task)) {
      work->progress = {.is_finished = true, .is_cached = true, .done = 1};
    } else {
      to_run.push_back(work);
    }
  }
  std::vector<Ticket> tickets;
  tickets.reserve(all.size());
  line.add(std::move(to_run));  // Nothing may fail after this, or a task would run unowned.
  for (const auto& work : all) tickets.emplace_back(line, work);
  return tickets;
}

void Scheduler::run(std::function<void()> chore) {
  Queue& line = queue();
  const auto work = std::make_shared<Work>(Work{.chore = std::move(chore)});
  line.add({work});
  const Ticket ticket(line, work);
  ticket.wait();
  ticket.require_success();
}

}  // namespace percepta::runtime
