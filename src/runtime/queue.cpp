#include "runtime/queue.h"

#include <algorithm>

namespace percepta::runtime {
namespace {

using Stage = TaskState::Stage;

/// A pass is put together anew after each few of its tasks are prepared, which on thousands of
/// short texts would take longer than the pass.
constexpr size_t kMostTasksInAPass = 256;

int first_waiting_piece(const TaskState& state) {
  return static_cast<int>(std::ranges::find(state.is_waiting, true) - state.is_waiting.begin());
}

bool has_waiting_pieces(const TaskState& state) {
  return first_waiting_piece(state) < std::ssize(state.is_waiting);
}

bool has_demanded_pieces(const TaskState& state) {
  return first_waiting_piece(state) < state.demanded;
}

/// Whether the next piece of a clip or a document comes from threads that decode it meanwhile.
bool awaits_stream(const TaskState& state) {
  return state.stage == Stage::kPrepared && state.prepared.stream && has_demanded_pieces(state);
}

bool fits_one_pass(const Plan& plan, int64_t bytes) {
  PassBudget budget(bytes);
  return std::ranges::all_of(plan.piece_costs,
                             [&](const Cost& cost) { return budget.admit(cost); });
}

}  // namespace

Queue::Queue(int64_t budget, int threads)
    : budget_(budget),
      // A photo takes far more to decode than to encode, and only several keep the team busy.
      most_bytes_ahead_(std::min(8 * budget, int64_t{1} << 30)),
      threads_(threads) {}

void Queue::add(std::list<std::shared_ptr<TaskState>> states) {
  if (states.empty()) return;
  for (const auto& state : states) {
    state->is_waiting.assign(state->function ? 1 : state->task.plan->pieces.size(), true);
    if (!state->task.is_on_demand) state->demanded = static_cast<int>(state->is_waiting.size());
  }
  TaskState::Keys keys;
  for (auto place = states.begin(); place != states.end(); ++place) {
    TaskState& state = **place;
    state.place = place;
    if (!state.task.cache_key.empty()) state.key_place = keys.emplace(state.task.cache_key, &state);
  }
  const std::scoped_lock lock(mutex_);
  callers_[states.front()->caller].unfinished += static_cast<int>(states.size());
  keys_.merge(keys);
  ++last_turn_;
  for (const auto& state : states) state->turn = last_turn_;
  unfinished_.splice(unfinished_.end(), states);
  has_work_.notify_one();
}

void Queue::run(std::function<void()> function) {
  const auto state = std::make_shared<TaskState>();
  state->function = std::move(function);
  add({state});
  wait(*state, std::nullopt);
  state->require_wanted();
}

int Queue::most_tasks_ahead() const {
  constexpr int kUsualBatch = 8;
  return kUsualBatch + 2 * threads_;
}

bool Queue::has_room() const {
  const std::scoped_lock lock(mutex_);
  if (std::ssize(unfinished_) >= most_tasks_ahead()) return false;
  int64_t bytes = 0;
  for (const auto& state : unfinished_) {
    if (!state->function)
      bytes += state->task.bytes + state->task.plan->floats() * int64_t{sizeof(float)};
  }
  return unfinished_.empty() || bytes < most_bytes_ahead_;
}

void Queue::cancel(TaskState& state) noexcept {
  Lock lock(mutex_);
  if (state.progress.is_finished || state.stage == Stage::kRetired) return;
  state.is_cancelled = true;
  retire_if_over(state, lock);
}

Progress Queue::wait(const TaskState& state,
                     std::optional<std::chrono::milliseconds> timeout) const noexcept {
  Lock lock(mutex_);
  const auto is_finished = [&] { return state.progress.is_finished; };
  if (timeout) {
    has_finished_.wait_for(lock, *timeout, is_finished);
  } else {
    has_finished_.wait(lock, is_finished);
  }
  return state.progress;
}

void Queue::demand(TaskState& state, int pieces) noexcept {
  const std::scoped_lock lock(mutex_);
  state.demanded = std::clamp(pieces, state.demanded, static_cast<int>(state.is_waiting.size()));
  has_work_.notify_one();
}

void Queue::wait_for_pieces(const TaskState& state, int pieces) const {
  Lock lock(mutex_);
  has_finished_.wait(lock, [&] {
    return state.progress.is_finished || (state.dispatches == 0 && has_waiting_pieces(state) &&
                                          first_waiting_piece(state) >= pieces);
  });
  state.require_wanted();
}

void Queue::close() noexcept {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  has_work_.notify_one();
}

size_t Queue::size_class_of(const Task& task) const {
  return task.bytes <= most_bytes_ahead_ / 4 ? 0 : 1;
}

void Queue::count_as_started(const TaskState& state, int sign) {
  bytes_held_[size_class_of(state.task)] += sign * state.task.bytes;
  if (!state.task.is_on_demand) callers_.find(state.caller)->second.started += sign;
}

bool Queue::awaits_background_decode(const TaskState& state) const {
  return state.stage == Stage::kNew &&
         (state.task.prepares_in_background || (state.task.is_slow_to_prepare && is_shared()));
}

/// A task of several passes holds its memory while others take their turns, so only some may be
/// under way at once. A task of one pass may always start, and so never waits for a long one.
bool Queue::may_start(const TaskState& state) const {
  const Task& task = state.task;
  // Among several callers small tasks have memory of their own, which no long clip can fill.
  const int64_t held = is_shared() ? bytes_held_[size_class_of(task)] : all_bytes_held();
  const auto fits = [&](int64_t room) { return held == 0 || held + task.bytes <= room; };
  if (!awaits_background_decode(state))
    return state.function || fits(most_bytes_ahead_) || fits_one_pass(*task.plan, budget_);
  // A caller's further tasks leave a thread, and half of the memory, for each other caller's first.
  const Caller& caller = callers_.find(state.caller)->second;
  if (caller.background_decodes > 0 && background_decodes_ >= threads_) return false;
  return caller.started < most_tasks_ahead() &&
         fits(most_bytes_ahead_ / (caller.started > 0 && is_shared() ? 2 : 1));
}

bool Queue::is_ready(const TaskState& state) const {
  if (!state.is_wanted() || state.stage == Stage::kDecoding || !has_demanded_pieces(state))
    return false;
  if (state.stage == Stage::kNew && !may_start(state)) return false;
  if (awaits_stream(state) && !state.prepared.stream->is_ready(first_waiting_piece(state)))
    return false;
  // A task waits for an earlier one with the same key, whose rows it will find in the cache, unless
  // that one is idle.
  if (state.task.cache_key.empty()) return true;
  const auto is_active = [](const auto& entry) {
    return entry.second->dispatches > 0 || has_demanded_pieces(*entry.second);
  };
  return std::find_if(keys_.lower_bound(state.task.cache_key), keys_.end(), is_active)->second ==
         &state;
}

/// A pass can take a second, so a query would wait for several if it waited for every caller's
/// turn.
bool Queue::goes_first(const TaskState& state) const {
  const Caller& caller = callers_.find(state.caller)->second;
  return favours_newcomers_ && caller.is_newcomer && caller.unfinished <= most_tasks_ahead();
}

/// A decode in the background takes no time from the team, and so starts as soon as it may.
std::shared_ptr<TaskState> Queue::next_leader() const {
  const auto rank_of = [&](const TaskState& state) {
    return std::pair(!goes_first(state), state.turn);
  };
  const std::shared_ptr<TaskState>* leader = nullptr;
  for (const auto& state : unfinished_) {
    if (awaits_background_decode(*state) && is_ready(*state)) return state;
    if ((leader == nullptr || rank_of(*state) < rank_of(**leader)) && is_ready(*state))
      leader = &state;
  }
  return leader != nullptr ? *leader : nullptr;
}

Dispatch Queue::next_pass(const std::shared_ptr<TaskState>& leader) const {
  Dispatch pass;
  PassBudget budget(budget_);
  double flops = 0;
  // This returns whether the pass has room for more.
  const auto add_pieces_of = [&](const std::shared_ptr<TaskState>& state) {
    Dispatch::Part part{.state = state, .share = 0};
    bool has_room = true;
    for (int piece = 0; has_room && piece < state->demanded; ++piece) {
      const Cost& cost = state->task.plan->piece_costs[piece];
      if (!state->is_waiting[piece]) continue;
      has_room = budget.admit(cost);
      if (!has_room) break;
      part.pieces.push_back(piece);
      part.share += cost.flops;
    }
    flops += part.share;
    if (!part.pieces.empty()) pass.parts.push_back(std::move(part));
    return has_room && pass.parts.size() < kMostTasksInAPass;
  };
  if (add_pieces_of(leader) && !leader->runs_alone) {
    for (const auto& state : unfinished_) {
      const bool may_join = state != leader && !state->runs_alone && !state->function &&
                            (goes_first(*state) || !goes_first(*leader)) &&
                            state->task.plan->network == leader->task.plan->network &&
                            is_ready(*state);
      if (may_join && !add_pieces_of(state)) break;
    }
  }
  for (Dispatch::Part& part : pass.parts) part.share /= flops;
  return pass;
}

/// Decoding an input takes one thread, so later tasks are prepared beside the pass's own.
Dispatch Queue::next_preparation(const Dispatch& pass) const {
  Dispatch preparation{Dispatch::Kind::kPrepare};
  const auto first = std::ranges::find_if(
      pass.parts, [](const Dispatch::Part& part) { return part.state->stage != Stage::kPrepared; });
  if (first == pass.parts.end()) return preparation;
  preparation.parts.push_back({first->state});
  int64_t bytes = all_bytes_held() + first->state->task.bytes;
  for (const auto& state : unfinished_) {
    if (state == first->state || state->function || state->stage != Stage::kNew ||
        !is_ready(*state))
      continue;
    bytes += state->task.bytes;
    if (std::ssize(preparation.parts) == 2 * threads_ || bytes > most_bytes_ahead_) break;
    preparation.parts.push_back({state});
  }
  for (Dispatch::Part& part : preparation.parts)
    part.share /= static_cast<double>(preparation.parts.size());
  return preparation;
}

Dispatch Queue::dispatch_for(const std::shared_ptr<TaskState>& leader) {
  if (leader->function) return {Dispatch::Kind::kFunction, {{leader, {0}}}};
  if (awaits_background_decode(*leader)) {
    Dispatch decode{Dispatch::Kind::kBackgroundDecode, {{leader}}};
    ++background_decodes_;
    ++callers_.find(leader->caller)->second.background_decodes;
    return decode;
  }
  Dispatch pass = next_pass(leader);
  if (Dispatch first = next_preparation(pass); !first.parts.empty()) return first;
  ++last_turn_;
  favours_newcomers_ = !goes_first(*leader);
  callers_.find(leader->caller)->second.is_newcomer = false;
  for (const auto& state : unfinished_) {
    if (state->caller == leader->caller) state->turn = last_turn_;
  }
  return pass;
}

std::optional<Dispatch> Queue::take(bool waits) noexcept {
  constexpr std::chrono::milliseconds kBetweenLooks(5);  // Streams do not signal the queue.
  Lock lock(mutex_);
  while (!is_closed_) {
    const std::shared_ptr<TaskState> leader = next_leader();
    if (!leader) {
      if (!waits) break;
      if (std::ranges::any_of(unfinished_, [](const auto& any) { return awaits_stream(*any); })) {
        has_work_.wait_for(lock, kBetweenLooks);
      } else {
        has_work_.wait(lock);
      }
      continue;
    }
    try {
      Dispatch dispatch = dispatch_for(leader);
      for (const auto& [state, pieces, share] : dispatch.parts) {
        ++state->dispatches;
        for (const int piece : pieces) state->is_waiting[piece] = false;
        if (state->stage != Stage::kNew) continue;
        state->stage = Stage::kDecoding;
        count_as_started(*state, 1);
      }
      return dispatch;
    } catch (...) {
      leader->failure = std::current_exception();
      retire_if_over(*leader, lock);
    }
  }
  return std::nullopt;
}

bool Queue::advance(const Dispatch& dispatch, double flops, double seconds) noexcept {
  const std::scoped_lock lock(mutex_);
  bool is_wanted = false;
  for (const auto& [state, pieces, share] : dispatch.parts) {
    Progress& progress = state->progress;
    progress.done = std::min(progress.done + share * flops / state->task.plan->cost.flops, 1.0);
    progress.seconds += share * seconds;
    is_wanted |= state->is_wanted();
  }
  return is_wanted;
}

bool Queue::advance(TaskState& state, double flops) noexcept {
  const std::scoped_lock lock(mutex_);
  state.progress.done = std::min(state.progress.done + flops / state.task.plan->cost.flops, 1.0);
  return state.is_wanted();
}

void Queue::fail(TaskState& state, const std::exception_ptr& failure) noexcept {
  const std::scoped_lock lock(mutex_);
  if (state.is_wanted()) state.failure = failure;
}

void Queue::satisfy_from_cache(TaskState& state) noexcept {
  const std::scoped_lock lock(mutex_);
  std::fill(state.is_waiting.begin(), state.is_waiting.end(), false);
  state.progress.is_cached = true;
  state.progress.cached_pieces = static_cast<int>(state.is_waiting.size());
}

void Queue::count_cached(TaskState& state, int piece) noexcept {
  advance(state, state.task.plan->piece_costs[piece].flops);
  const std::scoped_lock lock(mutex_);
  ++state.progress.cached_pieces;
}

void Queue::skip(TaskState& state, int piece) noexcept {
  const std::scoped_lock lock(mutex_);
  const Plan& plan = *state.task.plan;
  state.is_waiting[piece] = false;
  state.progress.done += plan.piece_costs[piece].flops / plan.cost.flops;
}

bool Queue::has_work_of_others(const TaskState& state) const noexcept {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(unfinished_, [&](const auto& other) {
    return other->caller != state.caller && is_ready(*other);
  });
}

void Queue::shorten(Dispatch::Part& part, size_t count) noexcept {
  const std::scoped_lock lock(mutex_);
  for (; part.pieces.size() > count; part.pieces.pop_back())
    part.state->is_waiting[part.pieces.back()] = true;
}

void Queue::hand_back(const Dispatch& dispatch, const std::exception_ptr& failure) noexcept {
  Lock lock(mutex_);
  const bool is_background = dispatch.kind == Dispatch::Kind::kBackgroundDecode;
  const bool is_retried =
      failure && dispatch.kind == Dispatch::Kind::kPass && dispatch.parts.size() > 1;
  if (is_background) {
    --background_decodes_;
    --callers_.find(dispatch.parts.front().state->caller)->second.background_decodes;
  }
  for (const auto& [state, pieces, share] : dispatch.parts) {
    for (const int piece : pieces) state->is_waiting[piece] = failure != nullptr;
    if (failure && !is_retried && state->is_wanted()) state->failure = failure;
    // A stream's pieces cannot be taken twice, as they would be if a shared pass failed.
    state->runs_alone |= is_retried || state->prepared.stream != nullptr;
    state->stage = is_background ? Stage::kDecoded : Stage::kPrepared;
    --state->dispatches;
    if (state->task.is_on_demand) has_finished_.notify_all();
    retire_if_over(*state, lock);
  }
  has_work_.notify_one();
}

void Queue::retire_if_over(TaskState& state, Lock& lock) {
  if (state.dispatches > 0 || (state.is_wanted() && has_waiting_pieces(state))) return;
  if (std::exchange(state.stage, Stage::kRetired) != Stage::kNew) count_as_started(state, -1);
  if (--callers_.find(state.caller)->second.unfinished == 0) callers_.erase(state.caller);
  if (!state.task.cache_key.empty()) keys_.erase(state.key_place);
  unfinished_.erase(state.place);
  // Freeing a clip joins its decoding threads, for which no other caller should wait.
  lock.unlock();
  state.prepared = {};
  state.for_cache = RowCache::Pieces();
  lock.lock();
  state.progress.is_finished = true;
  if (state.is_wanted()) state.progress.done = 1;
  has_finished_.notify_all();
  has_work_.notify_one();  // A task that waited for this one's key or memory may be ready now.
}

}  // namespace percepta::runtime
