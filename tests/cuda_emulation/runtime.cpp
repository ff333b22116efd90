// The calls of the CUDA runtime that the back end and its tests make.
#include "runtime.h"

#include <cuda.h>

#include <cstring>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "allocations.h"
#include "observer.h"
#include "tma.h"

using Work = std::vector<std::function<void()>>;

struct CUctx_st {
  int gpu;
};
struct CUstream_st {
  int gpu = 0;
  Work queued;
  std::optional<Work> captured;
};
struct CUevent_st {
  int gpu;
  CUstream_st* stream = nullptr;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};

namespace percepta::cuda_emulation {
namespace {

std::recursive_mutex mutex;
std::array<CUctx_st, kGpus> contexts{{{0}, {1}}};
thread_local CUcontext current_context = nullptr;
thread_local cudaError_t last_error = cudaSuccess;
thread_local bool is_capturing = false;

/// As the real runtime does, it gives a thread without a context that of GPU 0.
int current_gpu() {
  if (current_context == nullptr) cudaSetDevice(0);
  return current_context->gpu;
}

CUstream_st& state_of(cudaStream_t stream) {
  static std::array<CUstream_st, kGpus> legacy{{{0}, {1}}};
  thread_local std::array<CUstream_st, kGpus> per_thread{{{0}, {1}}};
  const int gpu = current_gpu();
  if (stream == nullptr || stream == cudaStreamLegacy) return legacy[gpu];
  return stream == cudaStreamPerThread ? per_thread[gpu] : *stream;
}

cudaError_t wait_for(CUstream_st& stream) {
  const std::scoped_lock lock(mutex);
  if (stream.captured) report_fault("a stream is waited for during its capture");
  if (stream.queued.empty()) return cudaSuccess;
  ++observer.waits;
  const DeviceAccess access;
  for (const auto& work : std::exchange(stream.queued, {})) work();
  return cudaSuccess;
}

cudaError_t allocate_on_current_gpu(void** pointer, size_t bytes, cudaMemoryType type) {
  if (is_capturing) report_fault("memory is allocated during a capture");
  ++observer.allocations;
  const std::scoped_lock lock(mutex);
  *pointer = allocate(bytes, type, current_gpu());
  return *pointer != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

template <class Object>
cudaError_t destroy(Object* object) {
  current_gpu();
  delete object;
  return cudaSuccess;
}

bool is_valid(const Launch& launch) {
  const auto [x, y, z] = launch.blocks;
  const unsigned threads = launch.threads.x * launch.threads.y * launch.threads.z;
  return x >= 1 && x <= INT32_MAX && y >= 1 && y <= 65535 && z >= 1 && z <= 65535 && threads >= 1 &&
         threads <= 1024 && threads % kWarpSize == 0 &&
         launch.shared_bytes <= kMostSharedBytes[current_gpu()] &&
         launch.cluster <= (current_gpu() == 0 ? 1 : kMostInCluster) && x % launch.cluster == 0;
}

CUresult get_context(CUcontext* context) { return *context = current_context, CUDA_SUCCESS; }
CUresult set_context(CUcontext context) { return current_context = context, CUDA_SUCCESS; }

}  // namespace

Observer observer;

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  const std::scoped_lock lock(mutex);
  CUstream_st& state = state_of(stream);
  if (state.gpu != current_gpu()) return last_error = cudaErrorInvalidResourceHandle;
  if (state.captured && observer.breaks_captures)
    return last_error = cudaErrorStreamCaptureInvalidated;
  (state.captured ? *state.captured : state.queued).push_back(std::move(work));
  return cudaSuccess;
}

void enqueue(cudaStream_t stream, Launch launch) {
  ++observer.kernels;
  if (is_valid(launch)) {
    enqueue(stream, [launch = std::move(launch)] { run(launch); });
  } else {
    last_error = cudaErrorInvalidConfiguration;
  }
}

bool is_device_memory(const void* first, size_t bytes) {
  const std::scoped_lock lock(mutex);
  const cudaPointerAttributes attributes = attributes_of(first, bytes);
  return attributes.type == cudaMemoryTypeDevice && attributes.device == current_gpu();
}

}  // namespace percepta::cuda_emulation

using namespace percepta::cuda_emulation;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "the emulation refused a call"; }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const std::string_view wanted = name;
  *function = wanted == "cuCtxGetCurrent"          ? reinterpret_cast<void*>(get_context)
              : wanted == "cuCtxSetCurrent"        ? reinterpret_cast<void*>(set_context)
              : wanted == "cuTensorMapEncodeTiled" ? reinterpret_cast<void*>(encode_tensor_map)
                                                   : nullptr;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) { return *count = kGpus, cudaSuccess; }

cudaError_t cudaGetDevice(int* device) {
  return *device = current_context != nullptr ? current_context->gpu : 0, cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kGpus) return cudaErrorInvalidDevice;
  ++observer.context_uses[device];
  current_context = &contexts[device];
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::string_view("Emulated on the CPU").copy(properties->name, sizeof properties->name);
  properties->major = 8 + device;
  return cudaSuccess;
}

/// With so few multiprocessors, each block of a persistent kernel has several tiles.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  if (attribute != cudaDevAttrMultiProcessorCount) return cudaErrorInvalidValue;
  return *value = 4, cudaSuccess;
}

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate_on_current_gpu(pointer, bytes, cudaMemoryTypeDevice);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return allocate_on_current_gpu(pointer, bytes, cudaMemoryTypeHost);
}
cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaFree(void* pointer) {
  if (is_capturing) report_fault("memory is freed during a capture");
  current_gpu();
  const std::scoped_lock lock(mutex);
  return release(pointer), cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  current_gpu();
  const std::scoped_lock lock(mutex);
  return *attributes = attributes_of(pointer, 1), cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* to, int byte, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] { std::memset(to, byte, bytes); });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* argument) {
  return enqueue(stream, [=] { function(argument); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return *stream = new CUstream_st{current_gpu()}, cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) { return wait_for(state_of(stream)); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return *event = new CUevent_st{current_gpu()}, cudaSuccess;
}
cudaError_t cudaEventDestroy(cudaEvent_t event) { return destroy(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->stream = &state_of(stream);
  return event->stream->gpu == event->gpu ? cudaSuccess : cudaErrorInvalidResourceHandle;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  current_gpu();
  return wait_for(*event->stream);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  ++observer.captures;
  state_of(stream).captured.emplace();
  is_capturing = true;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  Work work = std::exchange(state_of(stream).captured, {}).value();
  is_capturing = false;
  *graph = observer.breaks_captures ? nullptr : new CUgraph_st{std::move(work)};
  return *graph != nullptr ? cudaSuccess : last_error = cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  return *executable = new CUgraphExec_st{graph->work}, cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++observer.graph_launches;
  return enqueue(stream, [all = executable->work] {
    for (const auto& work : all) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return destroy(executable); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
