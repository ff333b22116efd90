#pragma once

#include <list>
#include <mutex>

#include "backends/cuda/resources.h"

namespace percepta::backends::cuda {

/// A stream with the memory for one run. There are as many as there have been runs at once.
struct Lane {
  Owned<cudaStream_t, cudaStreamDestroy> stream;
  DeviceMemory memory;
  PinnedMemory staging;
};

class Lanes {
 public:
  /// It comes back, once its stream is idle, when the last copy of the pointer goes.
  std::shared_ptr<Lane> lease() {
    auto held =
        std::make_shared<std::list<Lane>>();  // A list, since handing a node back cannot fail.
    {
      const std::scoped_lock lock(mutex_);
      if (!idle_.empty()) held->splice(held->end(), idle_, idle_.begin());
    }
    if (held->empty()) {
      Lane& lane = held->emplace_back();
      cudaStream_t stream = nullptr;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      lane.stream.reset(stream);
    }
    return {&held->front(), [this, held](Lane* lane) {
              cudaStreamSynchronize(lane->stream.get());
              const std::scoped_lock lock(mutex_);
              idle_.splice(idle_.begin(), *held);
            }};
  }

 private:
  std::mutex mutex_;
  std::list<Lane> idle_;
};

}  // namespace percepta::backends::cuda
