// The threads that help one thread with its loops. OpenMP's would not do: each loop waits for all
// of them, even for one that has no core, and they spin meanwhile against whatever else runs.
#include "base/team.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "os/os.h"

namespace percepta {
namespace {

/// Where threads wait for a change to atomic values.
class Signal {
 public:
  template <class Condition>
  void wait_until(const Condition& holds) {
    if (polls_until(holds)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    has_changed_.wait(lock, holds);
    --sleepers_;
  }

  /// Wakes the threads that sleep. The values must have been changed already.
  void notify() {
    if (sleepers_ == 0) return;
    {
      const std::scoped_lock lock(mutex_);  // A sleeper that holds it has not begun to wait yet.
    }
    has_changed_.notify_all();
  }

 private:
  /// Waking a thread takes as long as a small loop, so it first polls, on a core that nothing else
  /// wants. A yield that takes long shows that something does.
  template <class Condition>
  static bool polls_until(const Condition& holds) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds kLongestPoll(1000);
    constexpr std::chrono::microseconds kSlowYield(200);
    constexpr std::chrono::milliseconds kRestFromPolling(100);
    const Clock::time_point began = Clock::now();
    for (Clock::time_point now = began; !holds();) {
      if (now < no_polling_before || now - began > kLongestPoll) return false;
      std::this_thread::yield();
      const Clock::time_point before = std::exchange(now, Clock::now());
      if (now - before > kSlowYield) no_polling_before = now + kRestFromPolling;
    }
    return true;
  }

  static inline thread_local std::chrono::steady_clock::time_point no_polling_before;
  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::atomic<int> sleepers_ = 0;
};

class Team {
 public:
  Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() {
    is_dismissed_ = true;
    opened_.notify();
    for (std::thread& helper : helpers_) helper.join();
  }

  void run(int threads, const std::function<void(int)>& work) {
    hire(threads - 1);
    work_ = &work;
    threads_ = threads;
    open_loop_ = ++loops_;
    opened_.notify();
    work(0);
    open_loop_ = 0;
    left_.wait_until([&] { return inside_ == 0; });
  }

  /// Whether this thread is in a loop, in which it cannot lead another.
  static inline thread_local bool is_working = false;

 private:
  /// If the system has no more threads to give, those that there are will do.
  void hire(int helpers) try {
    while (std::ssize(helpers_) < helpers)
      helpers_.emplace_back([this, number = std::ssize(helpers_) + 1] { help(number); });
  } catch (const std::exception&) {
    return;
  }

  void help(int64_t number) {
    is_working = true;
    uint64_t last = 0;
    while (true) {
      uint64_t loop = 0;
      opened_.wait_until([&] { return (loop = open_loop_) > last || is_dismissed_; });
      if (is_dismissed_) return;
      last = loop;
      ++inside_;
      // The leader closes a loop before it looks who is inside, so one that is still open will
      // wait.
      if (open_loop_ == loop && number < threads_) (*work_)(static_cast<int>(number));
      if (--inside_ == 0) left_.notify();
    }
  }

  std::vector<std::thread> helpers_;
  const std::function<void(int)>* work_ = nullptr;
  int threads_ = 0;
  uint64_t loops_ = 0;
  std::atomic<uint64_t> open_loop_ = 0;  ///< The number of the loop that helpers may join, or 0.
  std::atomic<int> inside_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  Signal opened_;
  Signal left_;
};

thread_local std::unique_ptr<Team> led_team;

/// A child of fork lacks the helpers, so it abandons their team, which could not be joined.
[[maybe_unused]] const bool kWatchesForks =
    (os::call_after_fork([] { [[maybe_unused]] const Team* const lost = led_team.release(); }),
     true);

}  // namespace

void run_on_team(int threads, bool is_worth_threads, const std::function<void(int)>& work) {
  if (threads == 1 || !is_worth_threads || Team::is_working) return work(0);
  if (!led_team) led_team = std::make_unique<Team>();
  Team::is_working = true;
  led_team->run(threads, work);
  Team::is_working = false;
}

}  // namespace percepta
