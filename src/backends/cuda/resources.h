// Owners of what the CUDA runtime hands out.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <memory>
#include <span>

#include "base/error.h"

namespace percepta::backends::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or a later launch would be blamed.
  if (status == cudaErrorMemoryAllocation) {
    fail(Fault::kMemory,
         "the GPU is out of memory; free some, lower the token limit or use the cpu device");
  }
  fail(Fault::kInternal, "CUDA failed: {}; use the cpu device", cudaGetErrorString(status));
}

/// The library links to no driver, so that it starts without one. Null if the function is missing.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  return reinterpret_cast<Function*>(function);
}

/// Makes a GPU current, and then gives the thread back the context that it had, or none. Every call
/// of the runtime needs one around it, destructors' too: a thread without a context would get a new
/// one on GPU 0, which takes hundreds of megabytes there.
class Current {
 public:
  explicit Current(int gpu) noexcept;
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current();

 private:
  CUcontext before_ = nullptr;
};

template <auto kRelease>
struct Release {
  template <class T>
  void operator()(T* object) const {
    kRelease(object);
  }
};

template <class Handle, auto kRelease>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<kRelease>>;

template <cudaError_t (*kAllocate)(void**, size_t), cudaError_t (*kFree)(void*)>
class Memory {
 public:
  Memory() = default;
  explicit Memory(int64_t bytes) : bytes_(bytes) {
    void* memory = nullptr;
    if (bytes > 0) check(kAllocate(&memory, bytes));
    memory_.reset(static_cast<std::byte*>(memory));
  }

  std::byte* data() const { return memory_.get(); }
  int64_t size() const { return bytes_; }

  /// Growing loses what it held. It leaves room to spare, since freeing waits for the whole GPU.
  void reserve(int64_t bytes) {
    if (bytes <= bytes_) return;
    *this = Memory();
    *this = Memory(bytes + bytes / 4);
  }

 private:
  Owned<std::byte*, kFree> memory_;
  int64_t bytes_ = 0;
};

using DeviceMemory = Memory<cudaMalloc, cudaFree>;
using PinnedMemory = Memory<cudaMallocHost, cudaFreeHost>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;

/// It does not wait for the default stream, which is the host program's.
Stream make_stream();

DeviceMemory uploaded(std::span<const std::byte> bytes);

}  // namespace percepta::backends::cuda
