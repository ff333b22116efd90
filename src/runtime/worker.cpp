#include "runtime/worker.h"

#include <algorithm>

#include "base/error.h"
#include "base/parallel.h"
#include "runtime/pass_pieces.h"
#include "runtime/placement.h"
#include "runtime/repeats.h"

namespace percepta::runtime {
namespace {

using Run = families::PromptLayout::Run;
using Clock = std::chrono::steady_clock;

/// A piece has data for each of its frames.
std::span<const PieceData> data_of(const TaskState& state, int piece) {
  const std::vector<nn::Piece>& pieces = state.task.plan->pieces;
  size_t first = 0;
  for (const nn::Piece& earlier : std::span(pieces).first(piece)) first += earlier.frames;
  return std::span(state.prepared.pieces).subspan(first, pieces[piece].frames);
}

}  // namespace

bool Engine::recall(const Task& task) const {
  const auto input = task.cache_key.empty() ? std::nullopt : cache.find_input(task.cache_key);
  if (!input) return false;
  std::vector<const float*> firsts;
  for (const auto& piece : input->pieces) firsts.push_back(piece->rows.data());
  const std::vector<float> separators = separators_of(*task.plan);
  std::vector<backends::Transfer> transfers;
  place_rows(*task.plan, firsts, separators.data(), task.rows, transfers);
  if (task.fence) task.fence();
  backend.deliver(transfers, 1);  // This may be a caller's thread, which leads no team.
  for (const std::string& warning : input->warnings) task.warnings->add(warning);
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
        attempt_for(state, [&] {
          engine_.cache.keep_input(state.task.cache_key,
                                   {state.for_cache, state.task.warnings->from_encoding()});
        });
    }
    for (const PassPiece& piece : wanted_) {
      if (!failure_ && !piece.is_encoded()) queue_.count_cached(*piece.state, piece.index);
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
    run_first_stage(state);
    report("prepare", 0);
  }

  void prepare() {
    std::vector<TaskState*> needed;
    for (const Dispatch::Part& part : dispatch_.parts) {
      TaskState& state = *part.state;
      attempt_for(state, [&] {
        if (engine_.recall(state.task)) return queue_.satisfy_from_cache(state);
        if (!state.task.cache_key.empty()) state.for_cache.resize(state.task.plan->pieces.size());
        needed.push_back(&state);
      });
    }
    const auto prepare_one = [&](TaskState& state, int threads) {
      if (state.stage == TaskState::Stage::kDecoded) return;
      attempt_for(state, [&] { state.prepared = state.task.prepare(threads, state.is_cancelled); });
    };
    if (needed.size() == 1) {
      prepare_one(*needed.front(), engine_.threads);
    } else {
      const bool has_work = !std::ranges::all_of(
          needed, [](const TaskState* state) { return state->task.is_prepared; });
      parallel_for(has_work ? engine_.threads : 1, std::ssize(needed),
                   [&](int64_t index, int /*worker*/) { prepare_one(*needed[index], 1); });
    }
    for (TaskState* state : needed) {
      if (state->prepared.pieces.empty()) continue;
      attempt_for(*state, [&] {
        if (state->stage != TaskState::Stage::kDecoded) run_first_stage(*state);
        skip_repeats(*state);
      });
    }
    report("prepare", 0);
  }

  /// In the background, each of the stage's runs takes its turn on the worker, like any caller's.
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
      const auto run = [&] {
        engine_.compiler.pass_for(network, {&piece, 1})->program->run({&data, 1}, sink, observer);
      };
      dispatch_.kind == Dispatch::Kind::kBackgroundDecode ? queue_.run(run) : run();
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

  /// Waits for a stream's piece, but only for as long as no other caller has work for the device.
  std::optional<media::PieceStream::Piece> take_streamed(const TaskState& state, int index) {
    constexpr std::chrono::milliseconds kBetweenLooks(50);
    media::PieceStream& stream = *state.prepared.stream;
    while (stream.is_ready(index) || !queue_.has_work_of_others(state)) {
      const auto take = [&] { return stream.take(index, kBetweenLooks); };
      if (auto piece = with_input_name(state.task.name, take)) return piece;
      report("prepare", 0);
    }
    return std::nullopt;
  }

  void gather_streamed(Dispatch::Part& part) {
    TaskState& state = *part.state;
    size_t count = 0;
    for (const int index : part.pieces) {
      std::optional<media::PieceStream::Piece> piece = take_streamed(state, index);
      if (!piece) break;
      ++count;
      if (piece->repeats) {
        repeats_.emplace_back(index, *piece->repeats);
        queue_.advance(dispatch_, state.task.plan->piece_costs[index].flops, 0);
        continue;
      }
      std::vector<PieceData> frames;
      frames.reserve(piece->frames.size());
      for (const auto& frame : piece->frames) frames.push_back(frame->pieces.front());
      wanted_.push_back({&state, index, std::move(frames)});
      std::ranges::move(piece->frames, std::back_inserter(streamed_));
    }
    queue_.shorten(part, count);
    report("prepare", 0);
  }

  /// By now the rows of every earlier piece have been delivered.
  void copy_repeats() {
    TaskState& state = *dispatch_.parts.front().state;
    const Plan& plan = *state.task.plan;
    std::vector<float*> firsts(plan.pieces.size());
    float* rows = state.task.rows;
    for (const Run& run : plan.layout.runs()) {
      if (run.piece != Run::kSeparator && run.first == 0) firsts[run.piece] = rows;
      rows += run.count * plan.width;
    }
    std::vector<backends::Transfer> transfers;
    transfers.reserve(repeats_.size());
    for (const auto& [piece, earlier] : repeats_) {
      transfers.push_back(
          {firsts[earlier], firsts[piece], plan.layout.pieces()[piece].count() * plan.width});
      if (!state.for_cache.empty()) state.for_cache[piece] = state.for_cache[earlier];
    }
    deliver(transfers, state.task);
  }

  void gather_pieces(Dispatch::Part& part) {
    TaskState& state = *part.state;
    if (state.prepared.stream) return gather_streamed(part);
    for (const int index : part.pieces) {
      const std::span<const PieceData> frames = data_of(state, index);
      wanted_.push_back({&state, index, {frames.begin(), frames.end()}});
    }
  }

  void launch() {
    bool times_steps = false;
    for (Dispatch::Part& part : dispatch_.parts) {
      gather_pieces(part);
      times_steps |= part.state->task.trace != nullptr && part.state->task.trace->times_steps();
    }
    if (wanted_.empty()) return;
    look_in_cache(wanted_, engine_.cache, engine_.threads);
    std::vector<nn::Piece> pieces;
    std::vector<PieceData> data;
    for (const PassPiece& piece : wanted_) {
      if (!piece.is_encoded()) continue;
      pieces.push_back(piece.plan().pieces[piece.index]);
      std::ranges::copy(piece.frames, std::back_inserter(data));
    }
    if (pieces.empty()) {
      receive(nullptr);
      return report("prepare", 0);
    }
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

  /// Puts each run of rows in its place in its prompt. A task's separators go with its first piece.
  void receive(const float* rows) {
    const Task& leader = dispatch_.parts.front().state->task;
    const std::vector<const float*> sources = keep_rows(
        wanted_, rows, engine_.cache, [&](auto transfers) { deliver(transfers, leader); });
    const std::vector<float> separators = separators_of(*leader.plan);
    std::vector<backends::Transfer> transfers;
    size_t next = 0;
    for (const auto& [state, pieces, share] : dispatch_.parts) {
      const Task& task = state->task;
      RowCache::Pieces& for_cache = state->for_cache;
      std::vector<const float*> firsts(task.plan->pieces.size());
      for (; next < wanted_.size() && wanted_[next].state == state.get(); ++next) {
        firsts[wanted_[next].index] = sources[next];
        if (!for_cache.empty()) for_cache[wanted_[next].index] = wanted_[next].cached;
      }
      for (size_t piece = 0; piece < state->originals.size(); ++piece) {
        firsts[piece] = firsts[state->originals[piece]];
        if (!for_cache.empty()) for_cache[piece] = for_cache[state->originals[piece]];
      }
      if (task.fence) task.fence();
      place_rows(*task.plan, firsts, pieces.front() == 0 ? separators.data() : nullptr, task.rows,
                 transfers);
    }
    // A shared pass that fails is run again for each task, so the name is the right one by then.
    deliver(transfers, leader);
  }

  void deliver(std::span<const backends::Transfer> transfers, const Task& task) const {
    if (engine_.backend.deliver(transfers, engine_.threads)) return;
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
  std::vector<PassPiece> wanted_;             ///< In the order of the parts.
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
