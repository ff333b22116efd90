// What the two kernels of attention share.
#pragma once

#include <cmath>

#include "backends/cuda/access.cuh"

namespace percepta::backends::cuda {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;

/// What a block knows of its work: one head of one tile.
struct Block {
  QueryTile tile;
  int head;
  int width;
  int first_column;
  int first_key_column;

  __device__ Block(const Attention& a, unsigned own_tile, unsigned own_head)
      : tile(a.tiles[own_tile]),
        head(static_cast<int>(own_head)),
        width(a.q.columns / a.heads),
        first_column(head * width),
        first_key_column(head / (a.q.columns / a.k.columns) * width) {}

  /// The grid runs over tiles and then heads, so that neighbouring blocks read the same keys.
  __device__ explicit Block(const Attention& a) : Block(a, blockIdx.x, blockIdx.y) {}

  __device__ bool is_banded() const { return tile.before < INT32_MAX || tile.after < INT32_MAX; }

  /// `key` counts from the segment's first.
  __device__ bool sees(int query, int key) const {
    const int distance = tile.first_key + key - query;
    return key < tile.seen_end && distance >= -tile.before && distance <= tile.after;
  }

  /// q′ of a query times a row of the table of relative positions.
  __device__ float term(const Attention& a, int query, int table_row) const {
    float sum = 0;
    for (int c = first_column; c < first_column + width; ++c)
      sum += load(a.position_q, query, c) * load(a.table, table_row, c % a.table.columns);
    return sum;
  }

  __device__ float* terms_of(const Attention& a, int query) const {
    return a.terms + (int64_t{query} * a.heads + head) * (a.grid_width + a.grid_height);
  }

  /// What relative positions add to a score. A grid of one line could be too long for `terms`.
  __device__ float position(const Attention& a, int query, int key) const {
    if (a.grid_height == 1) return term(a, query, query - tile.first_key - key + a.grid_width - 1);
    const float* terms = terms_of(a, query);
    return terms[key % a.grid_width] + terms[a.grid_width + key / a.grid_width];
  }
};

/// Of a score before its scale.
__device__ inline float soft_capped(const Attention& a, float score) {
  if (a.soft_cap == 0) return score;
  const float cap = a.soft_cap / a.scale;
  return cap * tanhf(score / cap);
}

/// The queries in a tile of the kernel without tensor cores.
constexpr int kPlainTileQueries = 8 * kWarps;

void attend_plainly(const Attention& a, cudaStream_t stream);

}  // namespace percepta::backends::cuda
