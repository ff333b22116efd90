#include "runtime/queue.h"

#include <algorithm>

namespace percepta::runtime {
namespace {

bool has_waiting_pieces(const Work& work) {
  return std::ranges::find(work.is_waiting, true) != work.is_waiting.end();
}

}  // namespace

Queue::Queue(int64_t budget, int threads)
    : budget_(budget),
      // A photo takes far more to decode than to encode, and only several keep the team busy.
      most_bytes_ahead_(std::min(8 * budget, int64_t{1} << 30)),
      most_prepared_at_once_(size_t{2} * threads) {}

void Queue::add(std::list<std::shared_ptr<Work>> works) {
  for (const auto& work : works)
    work->is_waiting.assign(work->chore ? 1 : work->task.plan->pieces.size(), true);
  const std::scoped_lock lock(mutex_);
  unfinished_.splice(unfinished_.end(), works);
  has_work_.notify_one();
}

bool Queue::has_room() const {
  constexpr size_t kUsualBatch = 8;
  const std::scoped_lock lock(mutex_);
  if (unfinished_.size() >= kUsualBatch + most_prepared_at_once_) return false;
  int64_t bytes = 0;
  for (const auto& work : unfinished_) {
    if (!work->chore)
      bytes += work->task.bytes + work->task.plan->floats() * int64_t{sizeof(float)};
  }
  return unfinished_.empty() || bytes < most_bytes_ahead_;
}

void Queue::cancel(Work& work) noexcept {
  const std::scoped_lock lock(mutex_);
  if (work.progress.is_finished) return;
  work.is_cancelled = true;
  retire_if_over(work);
}

Progress Queue::wait(const Work& work,
                     std::optional<std::chrono::milliseconds> patience) const noexcept {
  std::unique_lock lock(mutex_);
  const auto is_finished = [&] { return work.progress.is_finished; };
  if (patience) {
    has_finished_.wait_for(lock, *patience, is_finished);
  } else {
    has_finished_.wait(lock, is_finished);
  }
  return work.progress;
}

void Queue::close() noexcept {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  has_work_.notify_one();
}

/// A task waits for an earlier one with the same key, whose rows it will find in the cache.
bool Queue::is_ready(const Work& work) const {
  if (!work.is_wanted() || !has_waiting_pieces(work)) return false;
  const std::string& key = work.task.cache_key;
  const auto has_key = [&](const auto& other) { return other->task.cache_key == key; };
  return key.empty() || std::ranges::find_if(unfinished_, has_key)->get() == &work;
}

Turn Queue::next_pass(const Work& oldest) const {
  Turn turn;
  PassBudget budget(budget_);
  double flops = 0;
  bool is_full = false;
  for (auto next = unfinished_.begin(); next != unfinished_.end() && !is_full; ++next) {
    const Work& work = **next;
    const Plan* plan = work.task.plan;
    const bool may_join = !oldest.runs_alone && !work.runs_alone && !work.chore &&
                          plan->network == oldest.task.plan->network && is_ready(work);
    if (&work != &oldest && !may_join) continue;
    Turn::Member member{.work = *next, .share = 0};
    for (int piece = 0; piece < std::ssize(work.is_waiting); ++piece) {
      if (!work.is_waiting[piece]) continue;
      const Cost& cost = plan->piece_costs[piece];
      is_full = !budget.admit(cost);
      if (is_full) break;
      member.pieces.push_back(piece);
      member.share += cost.flops;
    }
    flops += member.share;
    if (!member.pieces.empty()) turn.members.push_back(std::move(member));
  }
  for (Turn::Member& member : turn.members) member.share /= flops;
  return turn;
}

/// Decoding uses one thread, so the tasks after the pass's are prepared beside them.
Turn Queue::next_preparation(const Turn& pass) const {
  Turn turn{Turn::Kind::kPrepare};
  const auto unprepared = std::ranges::find_if(
      pass.members, [](const Turn::Member& member) { return !member.work->is_prepared; });
  if (unprepared == pass.members.end()) return turn;
  turn.members.push_back({unprepared->work});
  int64_t bytes = unprepared->work->task.bytes;
  for (const auto& work : unfinished_) {
    if (work == unprepared->work || work->chore || work->is_prepared || !is_ready(*work)) continue;
    bytes += work->task.bytes;
    if (turn.members.size() == most_prepared_at_once_ || bytes > most_bytes_ahead_) break;
    turn.members.push_back({work});
  }
  for (Turn::Member& member : turn.members)
    member.share /= static_cast<double>(turn.members.size());
  return turn;
}

std::optional<Turn> Queue::take(bool waits) noexcept {
  std::unique_lock lock(mutex_);
  while (!is_closed_) {
    const auto found =
        std::ranges::find_if(unfinished_, [&](const auto& work) { return is_ready(*work); });
    if (found == unfinished_.end()) {
      if (!waits) break;
      has_work_.wait(lock);
      continue;
    }
    const std::shared_ptr<Work> oldest = *found;  // NOLINT(performance-*): it may leave the list.
    try {
      Turn turn{Turn::Kind::kChore};
      if (oldest->chore) {
        turn.members.push_back({oldest, {0}});
      } else {
        turn = next_pass(*oldest);
        if (Turn first = next_preparation(turn); !first.members.empty()) turn = std::move(first);
      }
      for (const auto& [work, pieces, share] : turn.members) {
        ++work->turns;
        for (const int piece : pieces) work->is_waiting[piece] = false;
      }
      return turn;
    } catch (...) {
      oldest->failure = std::current_exception();
      retire_if_over(*oldest);
    }
  }
  return std::nullopt;
}

bool Queue::advance(const Turn& turn, double flops, double seconds) noexcept {
  const std::scoped_lock lock(mutex_);
  bool is_wanted = false;
  for (const auto& [work, pieces, share] : turn.members) {
    Progress& progress = work->progress;
    progress.done = std::min(progress.done + share * flops / work->task.plan->cost.flops, 1.0);
    progress.seconds += share * seconds;
    is_wanted |= work->is_wanted();
  }
  return is_wanted;
}

bool Queue::is_wanted(const Work& work) const noexcept {
  const std::scoped_lock lock(mutex_);
  return work.is_wanted();
}

void Queue::fail(Work& work, const std::exception_ptr& failure) noexcept {
  const std::scoped_lock lock(mutex_);
  if (work.is_wanted()) work.failure = failure;
}

void Queue::satisfy_from_cache(Work& work) noexcept {
  const std::scoped_lock lock(mutex_);
  work.is_waiting.assign(work.is_waiting.size(), false);
  work.progress.is_cached = true;
}

void Queue::skip(Work& work, int piece) noexcept {
  const std::scoped_lock lock(mutex_);
  const Plan& plan = *work.task.plan;
  work.is_waiting[piece] = false;
  work.progress.done += plan.piece_costs[piece].flops / plan.cost.flops;
}

void Queue::hand_back(const Turn& turn, const std::exception_ptr& failure) noexcept {
  const std::scoped_lock lock(mutex_);
  const bool is_retried = failure && turn.kind == Turn::Kind::kPass && turn.members.size() > 1;
  for (const auto& [work, pieces, share] : turn.members) {
    for (const int piece : pieces) work->is_waiting[piece] = failure != nullptr;
    if (failure && !is_retried && work->is_wanted()) work->failure = failure;
    // A stream's pieces cannot be taken twice, as they would be if a shared pass failed.
    work->runs_alone |= is_retried || work->prepared.stream != nullptr;
    work->is_prepared = true;
    --work->turns;
    retire_if_over(*work);
  }
}

void Queue::retire_if_over(Work& work) {
  if (work.turns > 0 || (work.is_wanted() && has_waiting_pieces(work))) return;
  work.prepared = {};
  work.for_cache = std::vector<float>();
  work.progress.is_finished = true;
  if (work.is_wanted()) work.progress.done = 1;
  unfinished_.erase(
      std::ranges::find(unfinished_, &work, [](const auto& any) { return any.get(); }));
  has_finished_.notify_all();
  has_work_.notify_one();  // A task with the same key may be ready now.
}

}  // namespace percepta::runtime
