// The emulated GPUs' memory, and the host's that is pinned. The caller keeps threads apart.
#pragma once

#include <cuda_runtime_api.h>

namespace percepta::cuda_emulation {

/// It holds NaN, and ends as close to a guard page as CUDA's alignment allows. Null if there is
/// none.
void* allocate(size_t bytes, cudaMemoryType type, int gpu);
void release(void* pointer);
/// Of a range that lies within one allocation; any other is unregistered.
cudaPointerAttributes attributes_of(const void* first, size_t bytes);

/// A GPU's memory can be touched only while one of these lives, so that the host's code cannot.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace percepta::cuda_emulation
