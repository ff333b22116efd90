// How a graph's input reaches the GPU.
#pragma once

#include <cuda_runtime_api.h>

#include "graph/graph.h"

namespace percepta::backends::cuda {

/// Where each piece's header is among the uploads, and then their end. There is room for floats.
std::vector<int64_t> offsets_of_pieces(const graph::Patches& op);

/// The room that the upload of a node of patches or of tokens needs, on the host and on the GPU.
int64_t upload_bytes_of(const graph::Node& input);

/// Gathers the pieces in pinned memory, on up to so many threads, and sends each while it gathers
/// the next. The embedded tokens of all the pieces travel as one.
void upload(const graph::Node& input, std::span<const PieceData> pieces, std::byte* staging,
            std::byte* to, int threads, cudaStream_t stream);

}  // namespace percepta::backends::cuda
