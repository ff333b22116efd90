#pragma once

#include <list>
#include <mutex>

#include "backends/cuda/resources.h"

namespace percepta::backends::cuda {

/// A stream with the memory for one run. There are as many as there have been runs at once.
struct Lane {
  Stream stream;
  DeviceMemory memory;
  PinnedMemory staging;
  DeviceMemory tables;
  uint64_t tables_of = 0;  ///< The number of the program whose tables those are.
};

class Lanes {
 public:
  explicit Lanes(int gpu) : gpu_(gpu) {}

  /// It comes back, once its stream is idle, when the last copy of the pointer goes.
  std::shared_ptr<Lane> lease() {
    auto held =
        std::make_shared<std::list<Lane>>();  // A list, since handing a node back cannot fail.
    {
      const std::scoped_lock lock(mutex_);
      if (!idle_.empty()) held->splice(held->end(), idle_, idle_.begin());
    }
    if (held->empty()) held->push_back({make_stream()});
    return {&held->front(), [this, held](Lane* lane) {
              const Current current(gpu_);
              cudaStreamSynchronize(lane->stream.get());
              const std::scoped_lock lock(mutex_);
              idle_.splice(idle_.begin(), *held);
            }};
  }

 private:
  int gpu_;
  std::mutex mutex_;
  std::list<Lane> idle_;
};

}  // namespace percepta::backends::cuda
