#pragma once

#include <mutex>

#include "backends/backend.h"
#include "backends/cuda/resources.h"

namespace percepta::backends::cuda {

/// Takes rows to callers' buffers, in any memory, with one kernel and one wait for all of a pass's
/// transfers. What the GPU cannot reach goes through pinned memory. Safe from several threads.
class Delivery {
 public:
  /// The GPU must be current.
  explicit Delivery(int gpu) : gpu_(gpu), stream_(make_stream()) {}

  /// Returns whether all the floats are finite.
  bool deliver(std::span<const Transfer> transfers, int threads);
  Fence fence(const float* buffer, cudaStream_t stream) const;

 private:
  struct Route;

  bool send(std::span<const Route> routes, int threads);

  int gpu_;
  std::mutex mutex_;
  Stream stream_;
  PinnedMemory staging_;
};

}  // namespace percepta::backends::cuda
