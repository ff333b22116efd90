#include "runtime/batch.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/parallel.h"

namespace percepta::runtime {
namespace {

using Run = families::Layout::Run;

/// Prepares jobs as their turn comes, several side by side since decoding uses one thread.
class Preparations {
 public:
  Preparations(std::span<const Job> jobs, int threads)
      : jobs_(jobs), threads_(threads), prepared_(jobs.size()) {}

  /// Returns whether there was anything to do.
  bool prepare_through(int64_t last_job) {
    constexpr int kMostAtOnce = 8;  // Each holds a whole decoded picture meanwhile.
    if (last_job < ready_) return false;
    const int at_once = std::min(threads_, kMostAtOnce);
    const int64_t count =
        std::min(std::max<int64_t>(last_job + 1 - ready_, at_once), std::ssize(jobs_) - ready_);
    parallel_for(count == 1 ? 1 : at_once, count, [&](int64_t index, int /*worker*/) {
      prepared_[ready_ + index] = jobs_[ready_ + index].prepare(count == 1 ? threads_ : 1);
    });
    ready_ += count;
    return true;
  }

  const PieceData& piece(int64_t job, int index) const { return prepared_[job].pieces[index]; }
  void release(int64_t job) { prepared_[job] = {}; }

 private:
  std::span<const Job> jobs_;
  int threads_;
  std::vector<media::Prepared> prepared_;
  int64_t ready_ = 0;
};

/// A piece of a job, and where its rows go.
struct Place {
  struct Copy {
    int64_t from = 0;
    int64_t to = 0;
    int64_t count = 0;
  };
  int64_t job = 0;
  int piece = 0;
  std::vector<Copy> copies;
};

std::vector<Place> places_of(std::span<const Job> jobs) {
  std::vector<Place> places;
  for (int64_t job = 0; job < std::ssize(jobs); ++job) {
    const families::Layout& layout = jobs[job].plan->layout;
    const size_t first = places.size();
    for (int piece = 0; piece < layout.piece_count(); ++piece) places.push_back({job, piece});
    int64_t row = 0;
    for (const Run& run : layout.runs()) {
      if (run.piece != Run::kSeparator)
        places[first + run.piece].copies.push_back({run.first, row, run.count});
      row += run.count;
    }
  }
  return places;
}

}  // namespace

std::vector<nn::Pieces> BatchRunner::pack(nn::Pieces pieces) const {
  std::map<nn::Piece, int64_t> bytes_alone;
  std::vector<nn::Pieces> passes;
  int64_t bytes = 0;
  for (const nn::Piece& piece : pieces) {
    const auto [entry, is_new] = bytes_alone.try_emplace(piece);
    if (is_new) entry->second = compiler_.pass_for({&piece, 1})->program->working_bytes();
    if (passes.empty() || bytes + entry->second > memory_budget_) {
      passes.emplace_back(&piece, 0);
      bytes = 0;
    }
    passes.back() = {passes.back().data(), passes.back().size() + 1};
    bytes += entry->second;
  }
  return passes;
}

Cost BatchRunner::cost_of(const Plan& plan) const {
  Cost cost;
  for (const nn::Pieces pieces : pack(plan.pieces)) {
    const std::shared_ptr<const Pass> pass = compiler_.pass_for(pieces);
    cost.flops += pass->flops;
    cost.working_bytes = std::max(cost.working_bytes, pass->program->working_bytes());
  }
  return cost;
}

void BatchRunner::load(const Plan& plan) const {
  compiler_.pass_for(pack(plan.pieces).front())->program->load();
}

void BatchRunner::run(std::span<const Job> jobs, const Observer& observer) const {
  const int64_t width = family_.traits().width;
  std::vector<nn::Piece> all_pieces;
  for (const Job& job : jobs)
    all_pieces.insert(all_pieces.end(), job.plan->pieces.begin(), job.plan->pieces.end());
  const std::vector<Place> all_places = places_of(jobs);
  Preparations preparations(jobs, threads_);

  const backends::StepObserver tell = [&](const graph::Node& node) {
    observer.tell(name_of(node.op), flops_of(node));
  };
  // A device may still be at work on one pass while the next is prepared and sent.
  std::shared_ptr<const Pass> earlier;
  backends::Completion complete_earlier;
  for (const nn::Pieces pieces : pack(all_pieces)) {
    const auto places =
        std::span(all_places).subspan(pieces.data() - all_pieces.data(), pieces.size());
    if (preparations.prepare_through(places.back().job)) observer.tell("prepare", 0);
    const std::shared_ptr<const Pass> pass = compiler_.pass_for(pieces);
    pass->program->load();
    observer.tell("load", 0);

    std::vector<PieceData> data;
    for (const Place& place : places) data.push_back(preparations.piece(place.job, place.piece));
    const auto scatter = [&, places](const float* rows) {
      for (const Place& place : places) {
        const Job& job = jobs[place.job];
        for (const auto [from, to, count] : place.copies)
          deliver(job, rows + from * width, {to, count});
        rows += job.plan->layout.pieces()[place.piece].count() * width;
        if (place.piece + 1 == job.plan->layout.piece_count()) preparations.release(place.job);
      }
    };
    if (observer.times_steps) {
      pass->program->run(data, scatter, tell);
      continue;
    }
    backends::Completion complete = pass->program->launch(data, scatter, tell);
    if (complete_earlier) complete_earlier();
    complete_earlier = std::move(complete);
    earlier = pass;
  }
  if (complete_earlier) complete_earlier();
  for (const Job& job : jobs) write_separators(job);
}

void BatchRunner::deliver(const Job& job, const float* from, graph::Range rows) const {
  const int64_t width = family_.traits().width;
  if (!backend_.deliver(from, rows.size * width, job.rows + rows.begin * width)) {
    fail(Fault::kModel,
         "{}: its rows came out infinite or NaN; the model's weights are damaged or overflow, so "
         "download or convert it again",
         job.name);
  }
}

void BatchRunner::write_separators(const Job& job) const {
  const graph::Weight separators = family_.separators();
  if (separators == nullptr) return;
  const std::vector<float> values = separators->values();
  int64_t row = 0;
  for (const Run& run : job.plan->layout.runs()) {
    if (run.piece == Run::kSeparator)
      deliver(job, &values[run.first * separators->columns], {row, 1});
    row += run.count;
  }
}

}  // namespace percepta::runtime
