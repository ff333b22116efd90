// Runs the library without the GIL, also while the interpreter exits. Python ends a daemon thread
// that asks for the GIL after that, which would abort the process from inside C++. So at exit such
// threads are first cancelled, and any that is still in the library then sleeps for good.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace percepta::python {

namespace nb = nanobind;

class Exit {
 public:
  /// Counts a thread that is in the library, or a ticket that the library works on.
  struct Busy {
    Busy() { ++busy; }
    Busy(const Busy& /*other*/) { ++busy; }
    Busy& operator=(const Busy&) = default;
    ~Busy() { --busy; }
  };

  /// The package calls this from `atexit`.
  static void wait_for_other_threads() {
    using namespace std::chrono_literals;
    exiting_thread = std::this_thread::get_id();
    const nb::gil_scoped_release released;
    const auto deadline = std::chrono::steady_clock::now() + 5s;
    while (busy > 0 && std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
    is_over = true;
  }

  /// Ends a daemon thread in silence. The caller holds the GIL.
  static void raise_if_begun() {
    if (!concerns_this_thread()) return;
    PyErr_SetNone(PyExc_SystemExit);
    throw nb::python_error();
  }

  /// Must precede taking the GIL.
  static void sleep_if_over() {
    while (is_over && concerns_this_thread()) std::this_thread::sleep_for(std::chrono::hours(1));
  }

 private:
  static bool concerns_this_thread() {
    const std::thread::id exiting = exiting_thread;
    return exiting != std::thread::id() && exiting != std::this_thread::get_id();
  }

  static inline std::atomic<int> busy = 0;
  static inline std::atomic<std::thread::id> exiting_thread;
  static inline std::atomic<bool> is_over = false;
};

/// For work that only cleans up, and so must be done even at exit.
template <class Body>
auto clean_up_without_gil(const Body& body) {
  struct Returning {
    ~Returning() { Exit::sleep_if_over(); }
  };
  const Exit::Busy busy;
  const nb::gil_scoped_release released;
  const Returning returning;
  return body();
}

template <class Body>
auto without_gil(const Body& body) {
  Exit::raise_if_begun();
  return clean_up_without_gil(body);
}

/// Lets Python handle its signals, and calls a function that may be None. Taking the GIL can take
/// milliseconds, so that is done only now and then.
class ThrottledCallback {
 public:
  explicit ThrottledCallback(nb::handle function) : function_(function) {}

  /// `arguments` makes a tuple, and is called with the GIL.
  template <class Arguments>
  void operator()(bool is_last, const Arguments& arguments) {
    if (!is_last && Clock::now() < next_) return;
    Exit::sleep_if_over();
    const nb::gil_scoped_acquire held;
    Exit::raise_if_begun();
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!function_.is_none()) function_(*arguments());
    next_ = Clock::now() + std::chrono::milliseconds(100);
  }

 private:
  using Clock = std::chrono::steady_clock;

  nb::handle function_;
  Clock::time_point next_;
};

}  // namespace percepta::python
