#include "backends/cuda/delivery.h"

#include "backends/cuda/kernels.h"
#include "base/parallel.h"

namespace percepta::backends::cuda {
namespace {

cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer));
  return attributes;
}

bool is_on_a_gpu(const cudaPointerAttributes& attributes) {
  return attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged;
}

}  // namespace

/// A transfer, with its two ends as a kernel sees them. An end that it cannot reach is null.
struct Delivery::Route {
  Transfer transfer;
  const float* from;
  float* to;
  bool ends_on_another_gpu;

  bool is_staged() const { return from == nullptr || to == nullptr; }
};

bool Delivery::deliver(std::span<const Transfer> transfers, int threads) {
  const Current current(gpu_);
  bool all_finite = true;
  std::vector<Route> routes;
  for (const Transfer& transfer : transfers) {
    const cudaPointerAttributes source = attributes_of(transfer.from);
    const cudaPointerAttributes target = attributes_of(transfer.to);
    if (!is_on_a_gpu(source) && !is_on_a_gpu(target)) {
      std::copy_n(transfer.from, transfer.count, transfer.to);
      all_finite &= are_finite({transfer.from, transfer.from + transfer.count});
      continue;
    }
    const bool is_foreign = target.type == cudaMemoryTypeDevice && target.device != gpu_;
    routes.push_back({transfer, is_on_a_gpu(source) ? transfer.from : nullptr,
                      is_foreign ? nullptr : static_cast<float*>(target.devicePointer),
                      is_foreign});
  }
  return (routes.empty() || send(routes, threads)) && all_finite;
}

/// The staging memory holds the staged floats, the kernel's list of chunks, and its flag.
bool Delivery::send(std::span<const Route> routes, int threads) {
  constexpr int64_t kQuad = 4;
  int64_t staged_floats = 0;
  int64_t chunk_count = 0;
  for (const Route& route : routes) {
    if (route.is_staged()) staged_floats += round_up(route.transfer.count, kQuad);
    chunk_count += ceil_div(route.transfer.count, Chunk::kMostFloats);
  }
  const std::scoped_lock lock(mutex_);
  staging_.reserve(4 * staged_floats + chunk_count * int64_t{sizeof(Chunk)} + 4);
  auto* staged = reinterpret_cast<float*>(staging_.data());
  auto* const chunks = reinterpret_cast<Chunk*>(staged + staged_floats);
  int* const found_special = new (chunks + chunk_count) int(0);

  Chunk* next = chunks;
  std::vector<Chunk> to_host;
  std::vector<Transfer> to_other_gpus;
  for (const auto& route : routes) {
    const auto [from, to, count] = route.transfer;
    if (route.from == nullptr) std::copy_n(from, count, staged);
    if (route.ends_on_another_gpu) to_other_gpus.push_back({staged, to, count});
    for (int64_t first = 0; first < count; first += Chunk::kMostFloats) {
      const int size = static_cast<int>(std::min(count - first, Chunk::kMostFloats));
      *next++ = {(route.from != nullptr ? route.from : staged) + first,
                 (route.to != nullptr ? route.to : staged) + first, size};
      if (route.to == nullptr && !route.ends_on_another_gpu)
        to_host.push_back({staged + first, to + first, size});
    }
    if (route.is_staged()) staged += round_up(count, kQuad);
  }

  // The stream is waited for even after a failure, since it may still write to callers' memory.
  copy_chunks(chunks, chunk_count, found_special, stream_.get());
  cudaError_t status = cudaGetLastError();
  for (const auto [from, to, count] : to_other_gpus) {
    if (status == cudaSuccess)
      status = cudaMemcpyAsync(to, from, 4 * count, cudaMemcpyDefault, stream_.get());
  }
  check(cudaStreamSynchronize(stream_.get()));
  check(status);
  parallel_for(threads, std::ssize(to_host), [&](int64_t index, int /*worker*/) {
    std::copy_n(to_host[index].from, to_host[index].count, to_host[index].to);
  });
  return *found_special == 0;
}

Fence Delivery::fence(const float* buffer, cudaStream_t stream) const {
  const Current current(gpu_);
  const cudaPointerAttributes attributes = attributes_of(buffer);
  if (!is_on_a_gpu(attributes)) return nullptr;
  const int gpu = attributes.type == cudaMemoryTypeDevice ? attributes.device : gpu_;
  const Current of_buffer(gpu);
  cudaEvent_t created = nullptr;
  check(cudaEventCreateWithFlags(&created, cudaEventDisableTiming));
  const std::shared_ptr<CUevent_st> event(created, [gpu](cudaEvent_t unused) {
    const Current closing(gpu);
    cudaEventDestroy(unused);
  });
  if (const cudaError_t status = cudaEventRecord(created, stream); status != cudaSuccess) {
    cudaGetLastError();
    fail(Fault::kArgument, "CUDA refuses the plan's stream: {}; give one of the buffer's GPU, {}",
         cudaGetErrorString(status), gpu);
  }
  return [gpu, event] {
    const Current waiting(gpu);
    check(cudaEventSynchronize(event.get()));
  };
}

}  // namespace percepta::backends::cuda
