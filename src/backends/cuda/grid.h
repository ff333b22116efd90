// How a kernel's blocks are spread over the current GPU.
#pragma once

#include <cuda_runtime_api.h>

namespace percepta::backends::cuda {

struct Grid {
  dim3 blocks;
  unsigned cluster = 1;  ///< So many neighbours along x run together, and share their memory.

  // NOLINTBEGIN(google-explicit-constructor)
  Grid(dim3 all) : blocks(all) {}
  Grid(unsigned count, unsigned together = 1) : blocks(count), cluster(together) {}
  // NOLINTEND(google-explicit-constructor)
};

inline int multiprocessors() {
  int gpu = 0;
  int count = 0;
  cudaGetDevice(&gpu);
  cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, gpu);
  return count;
}

}  // namespace percepta::backends::cuda
