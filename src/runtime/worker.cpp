#include "runtime/worker.h"

#include <algorithm>

#include "base/naming.h"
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

void pass_through_cache(const Engine& engine, Work& work) {
  const auto rows = std::make_shared<const std::vector<float>>(std::move(work.for_cache));
  write_rows(engine, work.task, *rows);
  engine.cache.keep(work.task.cache_key, rows, std::ssize(*rows) * int64_t{sizeof(float)});
}

/// A piece has data for each of its frames.
std::span<const PieceData> data_of(const Work& work, int piece) {
  const std::vector<nn::Piece>& pieces = work.task.plan->pieces;
  size_t first = 0;
  for (const nn::Piece& earlier : std::span(pieces).first(piece)) first += earlier.frames;
  return std::span(work.prepared.pieces).subspan(first, pieces[piece].frames);
}

/// Rows that are to be cached are gathered on the host first.
float* destination_of(Work& work) {
  return work.for_cache.empty() ? work.task.rows : work.for_cache.data();
}

}  // namespace

bool Engine::recall(const Task& task) const {
  const auto rows = task.cache_key.empty() ? nullptr : cache.find(task.cache_key);
  if (rows) write_rows(*this, task, *rows);
  return rows != nullptr;
}

/// A turn from its start to its end. A pass's callbacks point to it, so it never moves.
class Worker::Activity {
 public:
  Activity(const Engine& engine, Queue& queue, Turn turn) noexcept
      : engine_(engine), queue_(queue), turn_(std::move(turn)) {}
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  /// Returns whether the device is still at work on it.
  bool start() noexcept {
    attempt([&] {
      switch (turn_.kind) {
        case Turn::Kind::kChore:
          return turn_.members.front().work->chore();
        case Turn::Kind::kPrepare:
          return prepare();
        case Turn::Kind::kPass:
          return launch();
      }
    });
    return completion_ != nullptr;
  }

  void finish() noexcept {
    if (completion_) attempt(completion_);
    completion_ = nullptr;  // It holds the device's memory.
    if (!failure_ && !repeats_.empty()) attempt([&] { copy_repeats(); });
    for (const Turn::Member& member : turn_.members) {
      Work& work = *member.work;
      if (failure_ || turn_.kind != Turn::Kind::kPass) break;
      work.pieces_delivered += member.pieces.size();
      if (work.pieces_delivered == work.task.plan->pieces.size() && !work.for_cache.empty())
        attempt_for(work, [&] { pass_through_cache(engine_, work); });
    }
    queue_.hand_back(turn_, failure_);
  }

 private:
  template <class Body>
  void attempt(const Body& body) noexcept try {
    body();
  } catch (...) {
    failure_ = std::current_exception();
  }

  /// Only `work` suffers if it fails.
  template <class Body>
  void attempt_for(Work& work, const Body& body) noexcept try {
    body();
  } catch (...) {
    queue_.fail(work, std::current_exception());
  }

  void report(std::string_view step, double flops) {
    const Clock::time_point began = std::exchange(step_began_, Clock::now());
    const double seconds = std::chrono::duration<double>(step_began_ - began).count();
    if (traces_.empty()) find_traces();
    for (const auto& [trace, share] : traces_) {
      if (trace != nullptr) trace->add({step, share * flops, 1000 * seconds});
    }
    if (!queue_.advance(turn_, flops, seconds)) fail(Fault::kCancelled, "encoding was cancelled");
  }

  void find_traces() {
    for (const Turn::Member& member : turn_.members)
      traces_[member.work->task.trace] += member.share;
    if (traces_.size() == 1) traces_.begin()->second = 1;  // Exactly.
  }

  void prepare() {
    std::vector<Work*> needed;
    for (const Turn::Member& member : turn_.members) {
      Work& work = *member.work;
      attempt_for(work, [&] {
        if (engine_.recall(work.task)) return queue_.satisfy_from_cache(work);
        if (!work.task.cache_key.empty()) work.for_cache.resize(work.task.plan->floats());
        needed.push_back(&work);
      });
    }
    const auto prepare_one = [&](Work& work, int threads) {
      attempt_for(work, [&] { work.prepared = work.task.prepare(threads); });
    };
    if (needed.size() == 1) {
      // Outside any loop, since OpenMP would start new threads for a nested one.
      prepare_one(*needed.front(), engine_.threads);
    } else {
      parallel_for(engine_.threads, std::ssize(needed),
                   [&](int64_t index, int /*worker*/) { prepare_one(*needed[index], 1); });
    }
    for (Work* work : needed) {
      if (work->prepared.pieces.empty()) continue;
      attempt_for(*work, [&] {
        run_first_stage(*work);
        skip_repeats(*work);
      });
    }
    report("prepare", 0);
  }

  void run_first_stage(Work& work) {
    const auto evaluate = [&](const families::Network& network, const nn::Piece& piece,
                              const PieceData& data) {
      if (!queue_.is_wanted(work)) fail(Fault::kCancelled, "encoding was cancelled");
      std::vector<float> rows(network.rows_of(piece).count() * network.traits().width);
      const auto sink = [&](const float* result) {
        deliver(std::array{backends::Transfer{result, rows.data(), std::ssize(rows)}}, work.task);
      };
      engine_.compiler.pass_for(network, {&piece, 1})
          ->program->run({&data, 1}, sink, [](const graph::Node&) {});
      return rows;
    };
    const Plan& plan = *work.task.plan;
    if (auto result = plan.network->run_first_stage(plan.pieces, work.prepared.pieces, evaluate))
      work.prepared = *std::move(result);
  }

  void skip_repeats(Work& work) {
    work.originals = find_originals(work.task.plan->pieces, work.prepared.pieces);
    for (int piece = 0; piece < std::ssize(work.originals); ++piece) {
      if (work.originals[piece] == piece) continue;
      queue_.skip(work, piece);
      ++work.pieces_delivered;  // With its original.
    }
  }

  /// Waits for a stream's piece. Returns whether it is new, and so has been added to `data`.
  bool take_streamed(const Work& work, int index, std::vector<PieceData>& data) {
    constexpr std::chrono::milliseconds kBetweenLooks(50);
    const auto take = [&] { return work.prepared.stream->take(index, kBetweenLooks); };
    std::optional<media::PieceStream::Piece> piece;
    while (!(piece = naming(work.task.name, take))) report("prepare", 0);
    if (piece->repeats) {
      repeats_.emplace_back(index, *piece->repeats);
      queue_.advance(turn_, work.task.plan->piece_costs[index].flops, 0);
      return false;
    }
    for (const auto& frame : piece->frames) data.push_back(frame->pieces.front());
    std::ranges::move(piece->frames, std::back_inserter(streamed_));
    return true;
  }

  /// By now the rows of every earlier piece have been delivered.
  void copy_repeats() {
    Work& work = *turn_.members.front().work;
    const Plan& plan = *work.task.plan;
    std::vector<float*> firsts(plan.pieces.size());
    float* rows = destination_of(work);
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
    deliver(transfers, work.task);
  }

  void launch() {
    std::vector<nn::Piece> pieces;
    std::vector<PieceData> data;
    bool times_steps = false;
    for (const auto& [work, indices, share] : turn_.members) {
      std::vector<int>& encoded = encoded_.emplace_back();
      for (const int index : indices) {
        if (!work->prepared.stream) {
          std::ranges::copy(data_of(*work, index), std::back_inserter(data));
        } else if (!take_streamed(*work, index, data)) {
          continue;
        }
        pieces.push_back(work->task.plan->pieces[index]);
        encoded.push_back(index);
      }
      if (work->prepared.stream) report("prepare", 0);
      times_steps |= work->task.trace != nullptr && work->task.trace->times_steps();
    }
    if (pieces.empty()) return;
    pass_ = engine_.compiler.pass_for(*turn_.members.front().work->task.plan->network, pieces);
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
    const Task& oldest = turn_.members.front().work->task;
    const graph::Weight learned = oldest.plan->network->separators();
    const std::vector<float> separators = learned ? learned->values() : std::vector<float>();
    std::vector<backends::Transfer> transfers;
    for (size_t member = 0; member < encoded_.size(); ++member) {
      Work* const work = turn_.members[member].work.get();
      const std::vector<int>& pieces = encoded_[member];
      const Plan& plan = *work->task.plan;
      std::vector<const float*> firsts(plan.pieces.size());
      for (const int piece : pieces) {
        firsts[piece] = rows;
        rows += plan.layout.pieces()[piece].count() * plan.width;
      }
      for (size_t piece = 0; piece < work->originals.size(); ++piece)
        firsts[piece] = firsts[work->originals[piece]];
      float* to = destination_of(*work);
      if (work->for_cache.empty() && work->task.fence) work->task.fence();
      const float* const own_separators = pieces.front() == 0 ? separators.data() : nullptr;
      for (const Run& run : plan.layout.runs()) {
        if (const float* first = run.piece == Run::kSeparator ? own_separators : firsts[run.piece])
          transfers.push_back({first + run.first * plan.width, to, run.count * plan.width});
        to += run.count * plan.width;
      }
    }
    // A shared pass that fails is run again for each task, so the name is the right one by then.
    deliver(transfers, oldest);
  }

  void deliver(std::span<const backends::Transfer> transfers, const Task& task) const {
    if (!engine_.backend.deliver(transfers)) {
      fail(Fault::kModel,
           "{}: its rows came out infinite or NaN; the model's weights are damaged or overflow, so "
           "download or convert it again",
           task.name);
    }
  }

  const Engine& engine_;
  Queue& queue_;
  Turn turn_;
  Clock::time_point step_began_ = Clock::now();
  std::map<Trace*, double> traces_;           ///< With their shares of the turn.
  std::vector<std::vector<int>> encoded_;     ///< Each member's pieces that are in the pass.
  std::vector<std::pair<int, int>> repeats_;  ///< A stream's others, with the pieces they equal.
  std::vector<std::shared_ptr<const media::Prepared>> streamed_;
  std::shared_ptr<const Pass> pass_;
  backends::Completion completion_;
  std::exception_ptr failure_;
};

/// A device may still be at work on one pass while the next is prepared and sent.
void Worker::serve() noexcept {
  // Two slots that take turns, so that this loop allocates nothing and cannot fail.
  std::array<std::optional<Activity>, 2> slots;
  std::optional<Activity>* in_flight = &slots.front();
  std::optional<Activity>* next = &slots.back();
  const auto finish = [](std::optional<Activity>& activity) {
    if (activity) activity->finish();
    activity.reset();
  };
  while (true) {
    std::optional<Turn> turn = queue_.take(!in_flight->has_value());
    if (!turn) {
      if (!in_flight->has_value()) return;
      finish(*in_flight);
      continue;
    }
    const bool is_preparation = turn->kind == Turn::Kind::kPrepare;
    const bool is_launched = next->emplace(engine_, queue_, *std::move(turn)).start();
    if (!is_preparation) finish(*in_flight);
    if (is_launched) {
      std::swap(in_flight, next);
    } else {
      finish(*next);
    }
  }
}

}  // namespace percepta::runtime
