#pragma once

#include <future>
#include <thread>

#include "runtime/compiler.h"
#include "runtime/queue.h"

namespace percepta::runtime {

/// What a worker computes with. It outlives the worker.
struct Engine {
  const backends::Backend& backend;
  const Compiler& compiler;
  RowCache& cache;
  int threads;
  int64_t budget;

  /// Writes the task's rows if they are in the cache, and returns whether they were.
  bool recall(const Task& task) const;
};

/// The one thread that runs an encoder's passes, and so leads its one thread team.
class Worker {
 public:
  explicit Worker(const Engine& engine)
      : engine_(engine), queue_(engine.budget, engine.threads), thread_([this] { serve(); }) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    queue_.close();
    thread_.join();
  }

  Queue& queue() { return queue_; }

 private:
  class Activity;

  void serve() noexcept;
  void start_background_decode(const Dispatch& dispatch) noexcept;

  Engine engine_;
  Queue queue_;
  std::list<std::future<void>> decodes_;
  std::thread thread_;
};

}  // namespace percepta::runtime
