// The kernels that need compute capability 9.0, as the host calls them.
#pragma once

#include <vector>

#include "backends/cuda/kernels.h"

namespace percepta::backends::cuda::hopper {

/// Whether `multiply` computes this epilogue into a y of this type.
bool fuses(Activation activation, bool is_gated, bool has_residual, bool is_bf16);

/// As cuda::multiply, but the rows of y too are whole multiples of 16 bytes. A row's bits depend on
/// no other row.
void multiply(Matrix x, Matrix weight, const Epilogue& epilogue, Matrix y, cudaStream_t stream);

inline constexpr int kWidestHead = 128;
inline constexpr int kFewestKeys = 128;

/// The most queries in a tile at which `attend` spreads best over the current GPU. It does not
/// change the bits.
int tile_queries_for(const std::vector<int64_t>& queries_of_segments, int heads, int head_width);

/// For bf16 heads that start on 16 bytes, with no rotation, band, soft cap or relative positions.
void attend(const Attention& attention, cudaStream_t stream);

}  // namespace percepta::backends::cuda::hopper
