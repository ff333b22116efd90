#pragma once

#include <cuda.h>

#include "backends/cuda/kernels.h"

namespace percepta::backends::cuda::hopper {

/// The part of a matrix that TMA moves at once. Its rows are swizzled in shared memory.
struct Box {
  int row_bytes;  ///< 64 or 128.
  int rows;
};

/// Describes x to TMA as rows of heads of columns. What a box covers outside the matrix or its head
/// reads as zero, and is not written. Each head must start on 16 bytes.
CUtensorMap tensor_map_of(const Matrix& x, Box box, int heads = 1);

}  // namespace percepta::backends::cuda::hopper
