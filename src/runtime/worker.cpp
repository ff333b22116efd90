#include "runtime/worker.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "runtime/repeats.h"

namespace percepta::runtime {
namespace {

using Run = families::PromptLayout::Run;
using Clock = std::chrono::steady_clock;

void write_rows(const Engine& engine, const Task& task, const std::vector<float>& rows) {
  if (task.fence) task.fence();
  engine.backend.deliver(std::array{backends::Transfer{rows.data(), task.rows, std::ssize(rows)}});
}

void pass_through_cache(const Engine& engine, TaskState& state) {
  const Task& task = state.task;
  if (task.is_on_demand) state.for_cache.assign(task.rows, task.rows + task.plan->floats());
  const auto cached = std::make_shared<const CachedRows>(
      CachedRows{std::move(state.for_cache), task.warnings->from_encoding()});
  if (!task.is_on_demand) write_rows(engine, task, cached->rows);
  engine.cache.keep(task.cache_key, cached, std::ssize(cached->rows) * int64_t{sizeof(float)});
}

/// A piece has data for each of its frames.
std::span<const PieceData> data_of(const TaskState& state, int piece) {
  const std::vector<nn::Piece>& pieces = state.task.plan->pieces;
  size_t first = 0;
  for (const nn::Piece& earlier : std::span(pieces).first(piece)) first += earlier.frames;
  return std::span(state.prepared.pieces).subspan(first, pieces[piece].frames);
}

/// Rows that are to be cached are gathered on the host first, unless they are there anyway.
float* destination_of(TaskState& state) {
  return state.for_cache.empty() ? state.task.rows : state.for_cache.data();
}

}  // namespace

bool Engine::recall(const Task& task) const {
  const auto cached = task.cache_key.empty() ? nullptr : cache.find(task.cache_key);
  // The key covers the plan's shape. The size is checked too, since the buffer is the caller's.
  if (!cached || std::ssize(cached->rows) != task.plan->floats()) return false;
  write_rows(*this, task, cached->rows);
  for (const std::string& warning : cached->warnings) task.warnings->add(warning);
  return true;
}

/// A dispatch from its start to its end. A pass's callbacks point to it, so it never moves.
class Worker::Activity {
 public:
  Activity(const Engine& engine, Queue& queue, Dispatch dispatch) noexcept
      : engine_(engine), queue_(queue), dispatch_(std::move(dispatch)) {}
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  /// Returns whether the device is still at work on it.
  bool start() noexcept {
    attempt([&] {
      switch (dispatch_.kind) {
        case Dispatch::Kind::kFunction:
          return dispatch_.parts.front().state->function();
        case Dispatch::Kind::kBackgroundDecode:
          return decode_in_background();
        case Dispatch::Kind::kPrepare:
          return prepare();
        case Dispatch::Kind::kPass:
          return launch();
      }
    });
    return completion_ != nullptr;
  }

  void finish() noexcept {
    if (completion_) attempt(completion_);
    completion_ = nullptr;  // It holds the device's memory.
    if (!failure_ && !repeats_.empty()) attempt([&] { copy_repeats(); });
    for (const Dispatch::Part& part : dispatch_.parts) {
      TaskState& state = *part.state;
      if (failure_ || dispatch_.kind != Dispatch::Kind::kPass) break;
      state.pieces_delivered += part.pieces.size();
      if (state.pieces_delivered == state.task.plan->pieces.size() && !state.task.cache_key.empty())
        attempt_for(state, [&] { pass_through_cache(engine_, state); });
    }
    queue_.hand_back(dispatch_, failure_);
  }

 private:
  template <class Body>
  void attempt(const Body& body) noexcept try {
    body();
  } catch (...) {
    failure_ = std::current_exception();
  }

  /// A failure of `body` fails this task alone.
  template <class Body>
  void attempt_for(TaskState& state, const Body& body) noexcept try {
    body();
  } catch (...) {
    queue_.fail(state, std::current_exception());
  }

  void report(std::string_view step, double flops) {
    const Clock::time_point began = std::exchange(step_began_, Clock::now());
    const double seconds = std::chrono::duration<double>(step_began_ - began).count();
    if (traces_.empty()) find_traces();
    for (const auto& [trace, share] : traces_) {
      if (trace != nullptr) trace->add({step, share * flops, 1000 * seconds});
    }
    if (!queue_.advance(dispatch_, flops, seconds))
      fail(Fault::kCancelled, "encoding was cancelled");
  }

  void find_traces() {
    for (const Dispatch::Part& part : dispatch_.parts)
      traces_[part.state->task.trace] += part.share;
    // The shares of a lone trace must not add up to a rounded 1.
    if (traces_.size() == 1) traces_.begin()->second = 1;
  }

  void decode_in_background() {
    TaskState& state = *dispatch_.parts.front().state;
    if (engine_.recall(state.task)) return queue_.satisfy_from_cache(state);
    state.prepared = state.task.prepare(1, state.is_cancelled);
    report("prepare", 0);
  }

  void prepare() {
    std::vector<TaskState*> needed;
    for (const Dispatch::Part& part : dispatch_.parts) {
      TaskState& state = *part.state;
      attempt_for(state, [&] {
        if (engine_.recall(state.task)) return queue_.satisfy_from_cache(state);
        if (!state.task.cache_key.empty() && !state.task.is_on_demand)
          state.for_cache.resize(state.task.plan->floats());
        needed.push_back(&state);
      });
    }
    const auto prepare_one = [&](TaskState& state, int threads) {
      if (state.task.prepares_in_background) return;
      attempt_for(state, [&] { state.prepared = state.task.prepare(threads, state.is_cancelled); });
    };
    if (needed.size() == 1) {
      // A lone input is prepared outside any loop, since OpenMP would start new threads for a
      // nested one.
      prepare_one(*needed.front(), engine_.threads);
    } else {
      parallel_for(engine_.threads, std::ssize(needed),
                   [&](int64_t index, int /*worker*/) { prepare_one(*needed[index], 1); });
    }
    for (TaskState* state : needed) {
      if (state->prepared.pieces.empty()) continue;
      attempt_for(*state, [&] {
        run_first_stage(*state);
        skip_repeats(*state);
      });
    }
    report("prepare", 0);
  }

  void run_first_stage(TaskState& state) {
    const auto evaluate = [&](const families::Network& network, const nn::Piece& piece,
                              const PieceData& data) {
      std::vector<float> rows(network.rows_of(piece).count() * network.traits().width);
      const auto sink = [&](const float* result) {
        deliver(std::array{backends::Transfer{result, rows.data(), std::ssize(rows)}}, state.task);
      };
      const auto observer = [&](const graph::Node& node) {
        if (!queue_.advance(state, flops_of(node)))
          fail(Fault::kCancelled, "encoding was cancelled");
      };
      engine_.compiler.pass_for(network, {&piece, 1})->program->run({&data, 1}, sink, observer);
      return rows;
    };
    const Plan& plan = *state.task.plan;
    if (auto result = plan.network->run_first_stage(plan.pieces, state.prepared.pieces, evaluate))
      state.prepared = *std::move(result);
  }

  void skip_repeats(TaskState& state) {
    state.originals = find_originals(state.task.plan->pieces, state.prepared.pieces);
    for (int piece = 0; piece < std::ssize(state.originals); ++piece) {
      if (state.originals[piece] == piece) continue;
      queue_.skip(state, piece);
      ++state.pieces_delivered;  // With its original.
    }
  }

  /// Waits for a stream's piece. Returns whether it is new, and so has been added to `data`.
  bool take_streamed(const TaskState& state, int index, std::vector<PieceData>& data) {
    constexpr std::chrono::milliseconds kBetweenLooks(50);
    const auto take = [&] { return state.prepared.stream->take(index, kBetweenLooks); };
    std::optional<media::PieceStream::Piece> piece;
    while (!(piece = with_input_name(state.task.name, take))) report("prepare", 0);
    if (piece->repeats) {
      repeats_.emplace_back(index, *piece->repeats);
      queue_.advance(dispatch_, state.task.plan->piece_costs[index].flops, 0);
      return false;
    }
    for (const auto& frame : piece->frames) data.push_back(frame->pieces.front());
    std::ranges::move(piece->frames, std::back_inserter(streamed_));
    return true;
  }

  /// By now the rows of every earlier piece have been delivered.
  void copy_repeats() {
    TaskState& state = *dispatch_.parts.front().state;
    const Plan& plan = *state.task.plan;
    std::vector<float*> firsts(plan.pieces.size());
    float* rows = destination_of(state);
    for (const Run& run : plan.layout.runs()) {
      if (run.piece != Run::kSeparator && run.first == 0) firsts[run.piece] = rows;
      rows += run.count * plan.width;
    }
    std::vector<backends::Transfer> transfers;
    transfers.reserve(repeats_.size());
    for (const auto& [piece, earlier] : repeats_) {
      transfers.push_back(
          {firsts[earlier], firsts[piece], plan.layout.pieces()[piece].count() * plan.width});
    }
    deliver(transfers, state.task);
  }

  void launch() {
    std::vector<nn::Piece> pieces;
    std::vector<PieceData> data;
    bool times_steps = false;
    for (const auto& [state, indices, share] : dispatch_.parts) {
      std::vector<int>& encoded = encoded_.emplace_back();
      for (const int index : indices) {
        if (!state->prepared.stream) {
          std::ranges::copy(data_of(*state, index), std::back_inserter(data));
        } else if (!take_streamed(*state, index, data)) {
          continue;
        }
        pieces.push_back(state->task.plan->pieces[index]);
        encoded.push_back(index);
      }
      if (state->prepared.stream) report("prepare", 0);
      times_steps |= state->task.trace != nullptr && state->task.trace->times_steps();
    }
    if (pieces.empty()) return;
    pass_ = engine_.compiler.pass_for(*dispatch_.parts.front().state->task.plan->network, pieces);
    pass_->program->load();
    report("load", 0);

    const auto observer = [this](const graph::Node& node) {
      report(name_of(node.op), flops_of(node));
    };
    const auto sink = [this](const float* rows) { receive(rows); };
    if (times_steps) return pass_->program->run(data, sink, observer);
    completion_ = pass_->program->launch(data, sink, observer);
  }

  /// Puts each run of rows in its place in its prompt. `rows` are those of each piece of the pass
  /// in turn. A task's separators go with its first piece.
  void receive(const float* rows) {
    const Task& leader = dispatch_.parts.front().state->task;
    const graph::Weight learned = leader.plan->network->separators();
    const std::vector<float> separators = learned ? learned->values() : std::vector<float>();
    std::vector<backends::Transfer> transfers;
    for (size_t part = 0; part < encoded_.size(); ++part) {
      TaskState* const state = dispatch_.parts[part].state.get();
      const std::vector<int>& pieces = encoded_[part];
      const Plan& plan = *state->task.plan;
      std::vector<const float*> firsts(plan.pieces.size());
      for (const int piece : pieces) {
        firsts[piece] = rows;
        rows += plan.layout.pieces()[piece].count() * plan.width;
      }
      for (size_t piece = 0; piece < state->originals.size(); ++piece)
        firsts[piece] = firsts[state->originals[piece]];
      float* to = destination_of(*state);
      if (state->for_cache.empty() && state->task.fence) state->task.fence();
      const float* const own_separators = pieces.front() == 0 ? separators.data() : nullptr;
      for (const Run& run : plan.layout.runs()) {
        if (const float* first = run.piece == Run::kSeparator ? own_separators : firsts[run.piece])
          transfers.push_back({first + run.first * plan.width, to, run.count * plan.width});
        to += run.count * plan.width;
      }
    }
    // A shared pass that fails is run again for each task, so the name is the right one by then.
    deliver(transfers, leader);
  }

  void deliver(std::span<const backends::Transfer> transfers, const Task& task) const {
    if (engine_.backend.deliver(transfers)) return;
    if (task.has_raw_values) {
      throw Failure(Fault::kInput, task.name,
                    "its rows came out infinite or NaN; normalise the values as the model's "
                    "processor does");
    }
    throw Failure(Fault::kModel, task.name,
                  "its rows came out infinite or NaN; the model's weights are damaged or overflow, "
                  "so download or convert it again");
  }

  const Engine& engine_;
  Queue& queue_;
  Dispatch dispatch_;
  Clock::time_point step_began_ = Clock::now();
  std::map<Trace*, double> traces_;           ///< With their shares of the dispatch.
  std::vector<std::vector<int>> encoded_;     ///< Each part's pieces that are in the pass.
  std::vector<std::pair<int, int>> repeats_;  ///< A stream's others, with the pieces they equal.
  std::vector<std::shared_ptr<const media::Prepared>> streamed_;
  std::shared_ptr<const Pass> pass_;
  backends::Completion completion_;
  std::exception_ptr failure_;
};

/// Threads that have ended are joined here, and the others when the worker goes.
void Worker::start_background_decode(const Dispatch& dispatch) noexcept try {
  decodes_.remove_if([](const std::future<void>& decode) {
    return decode.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  std::list<std::future<void>> started(1);
  started.front() = std::async(std::launch::async, [this, copy = dispatch]() mutable {
    Activity activity(engine_, queue_, std::move(copy));
    activity.start();
    activity.finish();
  });
  decodes_.splice(decodes_.end(), started);
} catch (...) {
  queue_.hand_back(dispatch, std::current_exception());
}

/// A device may still be at work on one pass while the next is prepared and sent.
void Worker::serve() noexcept {
  // The two slots alternate, so that this loop allocates nothing and cannot fail.
  std::array<std::optional<Activity>, 2> slots;
  std::optional<Activity>* in_flight = &slots.front();
  std::optional<Activity>* next = &slots.back();
  const auto finish = [](std::optional<Activity>& activity) {
    if (activity) activity->finish();
    activity.reset();
  };
  while (true) {
    std::optional<Dispatch> dispatch = queue_.take(!in_flight->has_value());
    if (!dispatch) {
      if (!in_flight->has_value()) return;
      finish(*in_flight);
      continue;
    }
    if (dispatch->kind == Dispatch::Kind::kBackgroundDecode) {
      start_background_decode(*dispatch);
      continue;
    }
    const bool is_preparation = dispatch->kind == Dispatch::Kind::kPrepare;
    const bool is_launched = next->emplace(engine_, queue_, *std::move(dispatch)).start();
    if (!is_preparation) finish(*in_flight);
    if (is_launched) {
      std::swap(in_flight, next);
    } else {
      finish(*next);
    }
  }
}

}  // namespace percepta::runtime
