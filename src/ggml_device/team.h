// The device computes on ggml's own threads. Threads of its own would spin against those at every
// change between a kernel and one of ggml's ops.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>

#include "ggml_device/host.h"

namespace percepta::ggml_device {

/// llama.cpp tells the projector's number of threads only to its CPU back end, just before each
/// graph. From this call on, that number is noted on its way there.
void watch_thread_counts();
/// The number that was last noted on the calling thread.
std::optional<int> noted_thread_count();

/// One of ggml's CPU back ends, which runs the kernels' tasks and the nodes that are left to ggml.
class Team {
 public:
  explicit Team(int threads);

  int threads() const { return threads_; }

  /// Calls `body`, during which `parallel_for` runs on this team. The threads sleep afterwards.
  void lead(const std::function<void()>& body);
  /// Has each thread call `work` with its number.
  void run(const std::function<void(int)>& work);

  /// Leaves a node to ggml, which computes it by the next call of `flush`.
  void defer(Tensor& node);
  void flush();

 private:
  void compute(Graph* graph);

  int threads_;
  OwnedContext context_;
  std::unique_ptr<ThreadPool, void (*)(ThreadPool*)> pool_;
  std::unique_ptr<Backend, void (*)(Backend*)> backend_;
  Graph* deferred_;
  Graph* custom_op_;
  /// `work_` and `finished_` are atomic so that ThreadSanitizer, which cannot see ggml's own
  /// barriers, knows that the threads start and end together.
  std::atomic<const std::function<void(int)>*> work_ = nullptr;
  std::atomic<int> finished_ = 0;
};

}  // namespace percepta::ggml_device
