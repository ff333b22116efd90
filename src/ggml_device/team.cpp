#include "ggml_device/team.h"

#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/isa.h"
#include "base/team.h"
#include "os/os.h"

namespace percepta::ggml_device {
namespace {

thread_local std::optional<int> latest_thread_count;
thread_local Team* led_team = nullptr;

Registry* cpu_registry = nullptr;
decltype(Registry::find_function) find_in_cpu_registry = nullptr;

template <class Function>
Function cpu_function(const char* name) {
  void* const function = find_in_cpu_registry(cpu_registry, name);
  if (function == nullptr) fail(Fault::kArgument, "its CPU back end has no function {}", name);
  return reinterpret_cast<Function>(function);
}

struct CpuFunctions {
  SetThreads set_threads;
  ThreadPool* (*new_pool)(void* options);
  void (*free_pool)(ThreadPool*);
  void (*set_pool)(Backend*, ThreadPool*);
} cpu_functions;

void note_and_set_threads(Backend* backend, int threads) {
  latest_thread_count = threads;
  cpu_functions.set_threads(backend, threads);
}

ThreadPool* new_pool(int threads) {
  std::array<int64_t, 512> options{};  // This is several times as large as ggml's structure.
  ggml().threadpool_params_init(options.data(), threads);
  return cpu_functions.new_pool(options.data());
}

/// ggml configures AMX's tiles once on each thread, and Percepta's kernels configure and release
/// them. So ggml's configuration is put back, or the language model's next product would fault.
class SavedTiles {
 public:
#ifdef __x86_64__
  SavedTiles() {
    if (has_tiles_) asm volatile("sttilecfg %0" : "=m"(configuration_));
  }
  SavedTiles(const SavedTiles&) = delete;
  SavedTiles& operator=(const SavedTiles&) = delete;
  ~SavedTiles() {
    if (has_tiles_) asm volatile("ldtilecfg %0" : : "m"(configuration_));
  }

 private:
  bool has_tiles_ = active_isa() == Isa::kAmx;
  alignas(64) std::array<std::byte, 64> configuration_{};
#endif
};

constexpr int kMostDeferred = 256;

}  // namespace

void watch_thread_counts() {
  cpu_registry = ggml().backend_dev_backend_reg(ggml().backend_dev_by_type(kCpuDevice));
  find_in_cpu_registry = cpu_registry->find_function;
  cpu_functions = {
      cpu_function<SetThreads>(kSetThreads),
      cpu_function<decltype(CpuFunctions::new_pool)>("ggml_threadpool_new"),
      cpu_function<decltype(CpuFunctions::free_pool)>("ggml_threadpool_free"),
      cpu_function<decltype(CpuFunctions::set_pool)>("ggml_backend_cpu_set_threadpool")};
  os::keep_library_loaded(reinterpret_cast<const void*>(&note_and_set_threads));
  cpu_registry->find_function = [](Registry* registry, const char* name) {
    return std::string_view(name) == kSetThreads ? reinterpret_cast<void*>(&note_and_set_threads)
                                                 : find_in_cpu_registry(registry, name);
  };
}

std::optional<int> noted_thread_count() { return latest_thread_count; }

Team::Team(int threads)
    : threads_(threads),
      context_(ggml().init({.bytes = 1 << 16})),
      pool_(new_pool(threads), cpu_functions.free_pool),
      backend_(ggml().backend_dev_init(ggml().backend_dev_by_type(kCpuDevice), nullptr),
               ggml().backend_free) {
  if (!context_ || !pool_ || !backend_) throw std::bad_alloc();
  cpu_functions.set_threads(backend_.get(), threads);
  deferred_ = ggml().new_graph_custom(context_.get(), kMostDeferred, false);
  custom_op_ = ggml().new_graph_custom(context_.get(), 1, false);
  const CustomOp call_work = [](Tensor* /*result*/, int thread, int /*threads*/, void* team) {
    [[maybe_unused]] const SavedTiles tiles;
    (*static_cast<Team*>(team)->work_)(thread);
    ++static_cast<Team*>(team)->finished_;
  };
  ggml().build_forward_expand(custom_op_, ggml().custom_4d(context_.get(), kTypeF32, 1, 1, 1, 1,
                                                           nullptr, 0, call_work, threads, this));
}

void Team::lead(const std::function<void()>& body) {
  ggml().graph_clear(deferred_);
  cpu_functions.set_pool(backend_.get(), pool_.get());
  led_team = this;
  const auto leave = [](Backend* backend) {
    led_team = nullptr;
    cpu_functions.set_pool(backend, nullptr);  // This pauses the pool, until its next graph.
  };
  const std::unique_ptr<Backend, decltype(leave)> leaving(backend_.get());
  body();
  flush();
}

void Team::run(const std::function<void(int)>& work) {
  work_ = &work;
  compute(custom_op_);
  if (finished_.exchange(0) == 0) fail(Fault::kInternal, "ggml's CPU back end skipped a custom op");
}

void Team::defer(Tensor& node) {
  ggml().graph_add_node(deferred_, &node);
  if (deferred_->node_count == kMostDeferred) flush();
}

void Team::flush() {
  if (deferred_->node_count == 0) return;
  compute(deferred_);
  ggml().graph_clear(deferred_);
}

void Team::compute(Graph* graph) {
  const Status status = ggml().backend_graph_compute_async(backend_.get(), graph);
  if (status == Status::kOutOfMemory) throw std::bad_alloc();
  if (status != Status::kSuccess) fail(Fault::kInternal, "ggml's CPU back end failed");
}

}  // namespace percepta::ggml_device

namespace percepta {

void run_on_team(int threads, bool is_worth_threads, const std::function<void(int)>& work) {
  if (!is_worth_threads) {
    [[maybe_unused]] const ggml_device::SavedTiles tiles;
    return work(0);
  }
  ggml_device::led_team->run([&](int worker) {
    if (worker < threads) work(worker);
  });
}

}  // namespace percepta
