#pragma once

#include <algorithm>
#include <deque>
#include <future>
#include <mutex>
#include <span>

#include "cli/job.h"

namespace percepta::cli {

/// Reads, decodes and preprocesses the next inputs while the caller encodes earlier ones.
class Readahead {
 public:
  Readahead(const Encoder& encoder, std::span<const Task> tasks, int batch)
      : encoder_(encoder),
        rest_(tasks),
        readers_(std::max(1, encoder.info().threads / 2)),
        most_ahead_(batch + encoder.info().threads / 2) {}

  /// The plan of each task in turn, or throws why it has none.
  Plan next() {
    if (ahead_.empty()) {
      // Nothing is being encoded yet, so this one may have all the threads.
      Plan plan = plan_input(encoder_, take());
      refill(plan);
      return plan;
    }
    std::future<Plan> first = std::move(ahead_.front());
    ahead_.pop_front();
    Plan plan = first.get();
    refill(plan);
    return plan;
  }

 private:
  const std::string& take() {
    const Task& task = rest_.front();
    rest_ = rest_.subspan(1);
    return task.input;
  }

  /// Takes those that follow to be about as large as `latest`.
  void refill(const Plan& latest) {
    constexpr int64_t kMostBytes = int64_t{1} << 29;
    const int64_t wanted =
        std::clamp<int64_t>(kMostBytes / (1 + latest.info().working_bytes), 1, most_ahead_);
    while (!rest_.empty() && std::ssize(ahead_) < wanted) {
      const size_t reader = rest_.size() % readers_.size();
      ahead_.push_back(std::async(std::launch::async, &Readahead::read, this, take(), reader));
    }
  }

  Plan read(const std::string& input, size_t reader) {
    const std::scoped_lock turn(readers_[reader]);
    Plan plan = plan_input(encoder_, input);
    plan.prepare();
    return plan;
  }

  const Encoder& encoder_;
  std::span<const Task> rest_;
  std::vector<std::mutex> readers_;  ///< So many inputs are read at once.
  int64_t most_ahead_;
  std::deque<std::future<Plan>> ahead_;
};

}  // namespace percepta::cli
