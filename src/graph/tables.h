// What the host works out for a device that has no loops of its own for it.
#pragma once

#include <span>

#include "graph/arena.h"

namespace percepta::graph {

/// For each position of the window, the row under each of its cells, or `outside`.
std::vector<int32_t> covered_rows(const ConvWindow& window, int32_t outside);

/// Writes a weight in f32 or bf16, with `stride` values from one row to the next.
void read_rows(const WeightSource& weight, Type type, std::byte* out, int64_t stride, int threads);

std::vector<float> cut_patches(const Patches& op, std::span<const PieceData> pieces);

/// Writes some of the op's rows, densely. Fails if an id is not in the table.
void embed_tokens(const Tokens& op, std::span<const PieceData> pieces, Range rows, float* out);

}  // namespace percepta::graph
