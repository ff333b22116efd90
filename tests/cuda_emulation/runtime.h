// What the stand-in for cuBLASLt needs of the stand-in for the runtime.
#pragma once

#include "threads.h"

namespace percepta::cuda_emulation {

/// A stream runs its work only once it is waited for, so that a missing wait shows.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

/// Of the current GPU.
bool is_device_memory(const void* first, size_t bytes);

}  // namespace percepta::cuda_emulation
