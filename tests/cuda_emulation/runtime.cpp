// The calls of the CUDA runtime that the back end makes, for one emulated GPU.
#include "runtime.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "base/numbers.h"

using Work = std::vector<std::function<void()>>;

struct CUstream_st {
  Work queued;
  std::optional<Work> captured;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};

namespace percepta::cuda_emulation {
namespace {

struct Allocation {
  std::byte* mapping;
  size_t mapped_bytes;
  size_t bytes;
  cudaMemoryType type;
};

std::recursive_mutex mutex;
std::map<const std::byte*, Allocation> allocations;
thread_local cudaError_t last_error = cudaSuccess;
thread_local bool is_capturing = false;

CUstream_st& state_of(cudaStream_t stream) {
  thread_local CUstream_st per_thread;
  return stream == cudaStreamPerThread ? per_thread : *stream;
}

cudaMemoryType type_of(const void* pointer, size_t bytes) {
  const auto* first = static_cast<const std::byte*>(pointer);
  const std::scoped_lock lock(mutex);
  const auto following = allocations.upper_bound(first);
  if (following == allocations.begin()) return cudaMemoryTypeUnregistered;
  const auto& [start, allocation] = *std::prev(following);
  return first + bytes <= start + allocation.bytes ? allocation.type : cudaMemoryTypeUnregistered;
}

/// The memory holds NaN, and ends as close to a guard page as CUDA's alignment allows.
cudaError_t allocate(void** pointer, size_t bytes, cudaMemoryType type) {
  if (is_capturing) report_fault("memory is allocated during a capture");
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t usable = round_up(bytes, page);
  void* mapping = ::mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return cudaErrorMemoryAllocation;
  auto* const first_page = static_cast<std::byte*>(mapping) + page;
  ::mprotect(first_page, usable, PROT_READ | PROT_WRITE);
  std::memset(first_page, 0xFF, usable);
  std::byte* const start = first_page + usable - round_up(bytes, 256);
  *pointer = start;
  const std::scoped_lock lock(mutex);
  allocations[start] = {first_page - page, usable + 2 * page, bytes, type};
  return cudaSuccess;
}

cudaError_t release(void* pointer) {
  if (is_capturing) report_fault("memory is freed during a capture");
  const std::scoped_lock lock(mutex);
  const auto entry = allocations.extract(static_cast<std::byte*>(pointer));
  if (entry.empty()) report_fault("memory is freed that was never allocated");
  ::munmap(entry.mapped().mapping, entry.mapped().mapped_bytes);
  return cudaSuccess;
}

bool is_valid(const Launch& launch) {
  const auto [x, y, z] = launch.blocks;
  const unsigned threads = launch.threads.x * launch.threads.y * launch.threads.z;
  return x >= 1 && x <= INT32_MAX && y >= 1 && y <= 65535 && z >= 1 && z <= 65535 && threads >= 1 &&
         threads <= 1024 && threads % kWarpSize == 0 && launch.shared_bytes <= kMaxSharedBytes;
}

}  // namespace

void enqueue(cudaStream_t stream, std::function<void()> work) {
  CUstream_st& state = state_of(stream);
  (state.captured ? *state.captured : state.queued).push_back(std::move(work));
}

void enqueue(cudaStream_t stream, Launch launch) {
  if (!is_valid(launch)) {
    last_error = cudaErrorInvalidConfiguration;
    return;
  }
  enqueue(stream, [launch = std::move(launch)] { run(launch); });
}

bool is_device_memory(const void* first, size_t bytes) {
  return type_of(first, bytes) == cudaMemoryTypeDevice;
}

}  // namespace percepta::cuda_emulation

using namespace percepta::cuda_emulation;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "the emulation refused a call"; }

cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidDevice; }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {};
  std::string_view("Emulated on the CPU").copy(properties->name, sizeof properties->name);
  properties->major = 8;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, cudaMemoryTypeDevice);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, cudaMemoryTypeHost);
}
cudaError_t cudaFree(void* pointer) { return release(pointer); }
cudaError_t cudaFreeHost(void* pointer) { return release(pointer); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  attributes->type = type_of(pointer, 1);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  enqueue(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return *stream = new CUstream_st, cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return delete stream, cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  CUstream_st& state = state_of(stream);
  if (state.captured) report_fault("a stream is waited for during its capture");
  const std::scoped_lock lock(mutex);
  for (const auto& work : std::exchange(state.queued, {})) work();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  state_of(stream).captured.emplace();
  is_capturing = true;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = new CUgraph_st{std::exchange(state_of(stream).captured, {}).value()};
  is_capturing = false;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return *executable = new CUgraphExec_st{graph->work}, cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  for (const auto& work : executable->work) enqueue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return delete executable, cudaSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
