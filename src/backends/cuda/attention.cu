// Flash attention over segments: on tensor cores in bf16, and plainly in f32.
#include <cmath>

#include "backends/cuda/access.cuh"

namespace percepta::backends::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
constexpr int kWidestFused = 256;
constexpr float kLog2E = 1.44269504F;
/// A running maximum starts here: finite, so that it can be subtracted from a hidden key's score.
constexpr float kLowestScore = -1e30F;

/// What a block knows of its work. Its place in the grid gives the tile and the head.
struct Block {
  QueryTile tile;
  int head;
  int width;
  int first_column;
  int first_key_column;

  __device__ explicit Block(const Attention& a)
      : tile(a.tiles[blockIdx.x]),
        head(static_cast<int>(blockIdx.y)),
        width(a.q.columns / a.heads),
        first_column(head * width),
        first_key_column(head / (a.q.columns / a.k.columns) * width) {}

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
__device__ float soft_capped(const Attention& a, float score) {
  if (a.soft_cap == 0) return score;
  const float cap = a.soft_cap / a.scale;
  return cap * tanhf(score / cap);
}

/// Each query's terms for each column of keys, and then for each line.
__global__ void terms_kernel(Attention a) {
  const Block block(a);
  const int width = a.grid_width;
  const int each = width + a.grid_height;
  for (int i = static_cast<int>(threadIdx.x); i < block.tile.queries * each; i += kThreads) {
    const int query = block.tile.first_query + i / each;
    const int cell = query - block.tile.first_key;
    const int j = i % each;
    const int row = j < width ? cell % width - j + width - 1
                              : 2 * width - 1 + cell / width - (j - width) + a.grid_height - 1;
    block.terms_of(a, query)[j] = block.term(a, query, row);
  }
}

/// A warp takes one query at a time. A lane has one key while they are scored, and some columns
/// while the values are summed. Heads of any width are done kColumns at a time.
__global__ void plain_kernel(Attention a) {
  constexpr int kColumns = 4 * kWarp;
  const Block block(a);
  const QueryTile& tile = block.tile;
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  const int column_blocks = (block.width + kColumns - 1) / kColumns;
  for (int task = static_cast<int>(threadIdx.x) / kWarp; task < tile.queries * column_blocks;
       task += kWarps) {
    const int query = tile.first_query + task / column_blocks;
    const int column = task % column_blocks * kColumns + 4 * lane;
    float highest = kLowestScore;
    float total = 0;
    Quad sums{};
    for (int first = tile.seen_begin; first < tile.seen_end; first += kWarp) {
      float score = -INFINITY;
      if (const int key = first + lane; block.sees(query, key)) {
        score = a.grid_width > 0 ? block.position(a, query, key) : 0;
        for (int c = 0; c < block.width; ++c) {
          score += load(a.q, query, block.first_column + c) *
                   load(a.k, tile.first_key + key, block.first_key_column + c);
        }
        score = soft_capped(a, score) * a.scale;
      }
      const float top = warp_max(fmaxf(highest, score));
      const float weight = expf(score - top);
      Quad added{};
      for (int j = 0; j < min(kWarp, tile.seen_end - first); ++j) {
        added =
            added + load_quad(a.v, tile.first_key + first + j, block.first_key_column + column) *
                        __shfl_sync(kAllLanes, weight, j);
      }
      const float fading = expf(highest - top);
      sums = sums * fading + added;
      total = total * fading + warp_sum(weight);
      highest = top;
    }
    Matrix head = a.y;
    head.columns = block.first_column + block.width;
    store_quad(head, query, block.first_column + column, sums * (1 / total));
  }
}

/// Heads are padded with zeros to kWidth. A warp has kMTiles M tiles of 16 queries.
template <int kWidth, int kMTiles>
class Fused {
 public:
  static constexpr int kQueries = 16 * kMTiles * kWarps;
  static constexpr int kKeys = kWidth > 128 ? 32 : 64;
  static constexpr int kPitch = kWidth + 8;  // So that eight rows lie in different banks.
  static constexpr int kSharedBytes = (kQueries + 4 * kKeys) * kPitch * 2;

  __device__ explicit Fused(const Attention& a) : a_(a), block_(a) {}

  __device__ void run() {
    const QueryTile& tile = block_.tile;
    auto* const queries = static_cast<uint16_t*>(shared_memory());
    // Two stages, each of keys and then values: one is filled while the other is used.
    const auto stage = [&](int first) {
      return queries + (kQueries + first / kKeys % 2 * 2 * kKeys) * kPitch;
    };
    const auto fetch_keys = [&](int first) {
      fetch<kKeys>(a_.k, tile.first_key + first, tile.keys - first, block_.first_key_column,
                   stage(first));
      fetch<kKeys>(a_.v, tile.first_key + first, tile.keys - first, block_.first_key_column,
                   stage(first) + kKeys * kPitch);
    };
    fetch<kQueries>(a_.q, tile.first_query, tile.queries, block_.first_column, queries);
    // The blocks of keys lie alike for all tiles of a segment, whatever their size.
    const int begin = tile.seen_begin / kKeys * kKeys;
    const bool adjusts = a_.grid_width > 0 || a_.soft_cap > 0 || block_.is_banded();
    fetch_keys(begin);
    for (int first = begin; first < tile.seen_end; first += kKeys) {
      await_copies();
      __syncthreads();
      if (first + kKeys < tile.seen_end) fetch_keys(first + kKeys);
      if (first == begin) take_queries(queries);
      float scores[kMTiles][kKeys / 8][4] = {};
      score(stage(first), scores);
      if (adjusts || first + kKeys > tile.keys) adjust(first, scores);
      weigh(scores);
      add_values(stage(first) + kKeys * kPitch, scores);
    }
    write();
  }

 private:
  using Scores = float[kMTiles][kKeys / 8][4];

  __device__ static int lane() { return static_cast<int>(threadIdx.x) % kWarp; }
  __device__ static int first_row(int m_tile) {
    return (static_cast<int>(threadIdx.x) / kWarp * kMTiles + m_tile) * 16;
  }

  /// `count` rows of one head, and zeros around them.
  template <int kRows>
  __device__ void fetch(const Matrix& x, int first, int count, int column, uint16_t* to) const {
    const auto* from = reinterpret_cast<const uint16_t*>(address(x, first, column));
    if (block_.width % 8 == 0 && x.stride % 8 == 0 && reinterpret_cast<uintptr_t>(from) % 16 == 0) {
      for (int i = 8 * static_cast<int>(threadIdx.x); i < kRows * kWidth; i += 8 * kThreads) {
        const int r = i / kWidth;
        const int c = i % kWidth;
        const bool is_inside = r < count && c < block_.width;
        begin_copy(to + r * kPitch + c, is_inside ? from + r * x.stride + c : from, is_inside);
      }
      return;
    }
    for (int i = static_cast<int>(threadIdx.x); i < kRows * kWidth; i += kThreads) {
      const int r = i / kWidth;
      const int c = i % kWidth;
      to[r * kPitch + c] = r < count && c < block_.width ? from[r * x.stride + c] : 0;
    }
  }

  __device__ void take_queries(const uint16_t* queries) {
#pragma unroll
    for (int s = 0; s < kMTiles; ++s) {
#pragma unroll
      for (int c = 0; c < kWidth / 16; ++c)
        load_matrices(q_[s][c],
                      queries + (first_row(s) + lane() % 16) * kPitch + 16 * c + lane() / 16 * 8);
    }
  }

  __device__ void score(const uint16_t* keys, Scores& scores) const {
    keys += (lane() / 16 * 8 + lane() % 8) * kPitch + lane() / 8 % 2 * 8;
#pragma unroll
    for (int c = 0; c < kWidth / 16; ++c) {
#pragma unroll
      for (int n = 0; n < kKeys / 8; n += 2) {
        uint32_t k[4];
        load_matrices(k, keys + 8 * n * kPitch + 16 * c);
#pragma unroll
        for (int s = 0; s < kMTiles; ++s) {
          multiply_add(scores[s][n], q_[s][c], k[0], k[1]);
          multiply_add(scores[s][n + 1], q_[s][c], k[2], k[3]);
        }
      }
    }
  }

  /// Adds relative positions, applies the soft cap, and hides the keys that a query does not see.
  __device__ void adjust(int first, Scores& scores) const {
    const QueryTile& tile = block_.tile;
#pragma unroll
    for (int s = 0; s < kMTiles; ++s) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        const int row = first_row(s) + lane() / 4 + i % 4 / 2 * 8;
        const int key = first + i / 4 * 8 + lane() % 4 * 2 + i % 2;
        float& value = scores[s][i / 4][i % 4];
        const bool is_seen = block_.sees(tile.first_query + row, key);
        if (is_seen && a_.grid_width > 0 && row < tile.queries) {
          const float* terms = block_.terms_of(a_, tile.first_query + row);
          value += terms[key % a_.grid_width] + terms[a_.grid_width + key / a_.grid_width];
        }
        value = is_seen ? soft_capped(a_, value) : -INFINITY;
      }
    }
  }

  /// Turns scores into weights, and fades what has been summed if one is the highest yet.
  __device__ void weigh(Scores& scores) {
    const float scale = kLog2E * a_.scale;
#pragma unroll
    for (int i = 0; i < 2 * kMTiles; ++i) {
      const int s = i / 2;
      const int pair = i % 2 * 2;
      float top = has_begun_ ? highest_[i] : kLowestScore;
#pragma unroll
      for (const auto& four : scores[s]) top = fmaxf(top, fmaxf(four[pair], four[pair + 1]));
      top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 1));
      top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 2));
      const float fading = has_begun_ ? quick_power_of_two((highest_[i] - top) * scale) : 0;
      highest_[i] = top;
      totals_[i] *= fading;
#pragma unroll
      for (int j = 0; j < kKeys / 4; ++j) {
        float& value = scores[s][j / 2][pair + j % 2];
        value = quick_power_of_two((value - top) * scale);
        totals_[i] += value;
      }
#pragma unroll
      for (int j = 0; j < kWidth / 4; ++j) sums_[s][j / 2][pair + j % 2] *= fading;
    }
    has_begun_ = true;
  }

  __device__ void add_values(const uint16_t* values, const Scores& weights) {
    values += lane() % 16 * kPitch + lane() / 16 * 8;
#pragma unroll
    for (int n = 0; n < kKeys / 8; n += 2) {
      uint32_t p[kMTiles][4];
#pragma unroll
      for (int i = 0; i < 4 * kMTiles; ++i) {
        const float* pair = &weights[i / 4][n + i % 4 / 2][i % 2 * 2];
        p[i / 4][i % 4] = packed(pair[0], pair[1]);
      }
#pragma unroll
      for (int c = 0; c < kWidth / 8; c += 2) {
        uint32_t v[4];
        load_matrices_transposed(v, values + 8 * n * kPitch + 8 * c);
#pragma unroll
        for (int s = 0; s < kMTiles; ++s) {
          multiply_add(sums_[s][c], p[s], v[0], v[1]);
          multiply_add(sums_[s][c + 1], p[s], v[2], v[3]);
        }
      }
    }
  }

  __device__ void write() const {
#pragma unroll
    for (int i = 0; i < 2 * kMTiles; ++i) {
      float total = totals_[i] + __shfl_xor_sync(kAllLanes, totals_[i], 1);
      total += __shfl_xor_sync(kAllLanes, total, 2);
      const float scale = 1 / total;
      const int row = first_row(i / 2) + lane() / 4 + i % 2 * 8;
#pragma unroll
      for (int j = 0; j < kWidth / 4; ++j) {
        const int c = j / 2 * 8 + lane() % 4 * 2 + j % 2;
        if (row < block_.tile.queries && c < block_.width) {
          store(a_.y, block_.tile.first_query + row, block_.first_column + c,
                sums_[i / 2][j / 2][i % 2 * 2 + j % 2] * scale);
        }
      }
    }
  }

  const Attention& a_;
  Block block_;
  uint32_t q_[kMTiles][kWidth / 16][4] = {};
  float sums_[kMTiles][kWidth / 8][4] = {};
  /// For each of a lane's rows, two in an M tile. A row's total is spread over four lanes.
  float highest_[2 * kMTiles] = {};
  float totals_[2 * kMTiles] = {};
  bool has_begun_ = false;
};

template <int kWidth, int kMTiles>
__global__ void __launch_bounds__(kThreads) fused_kernel(const __grid_constant__ Attention a) {
  Fused<kWidth, kMTiles>(a).run();
}

template <int kWidth, int kMTiles>
void launch_fused(const Attention& a, dim3 blocks, cudaStream_t stream) {
  launch(fused_kernel<kWidth, kMTiles>, blocks, kThreads, Fused<kWidth, kMTiles>::kSharedBytes,
         stream, a);
}

}  // namespace

/// Two M tiles halve the reads of shared memory, where the registers can hold them.
int tile_queries_for(int head_width, int64_t longest_segment) {
  return (head_width > 32 && head_width <= 80 && longest_segment >= 512 ? 32 : 16) * kWarps;
}

void attend(const Attention& a, cudaStream_t stream) {
  const dim3 blocks(a.tile_count, a.heads);
  const int width = a.q.columns / a.heads;
  if (a.grid_height > 1) launch(terms_kernel, blocks, kThreads, 0, stream, a);
  if (!a.q.is_bf16 || width > kWidestFused || a.grid_height == 1)
    return launch(plain_kernel, blocks, kThreads, 0, stream, a);
  if (a.tile_queries > 16 * kWarps)
    return (width <= 64 ? launch_fused<64, 2> : launch_fused<80, 2>)(a, blocks, stream);
  (width <= 32    ? launch_fused<32, 1>
   : width <= 64  ? launch_fused<64, 1>
   : width <= 80  ? launch_fused<80, 1>
   : width <= 128 ? launch_fused<128, 1>
                  : launch_fused<kWidestFused, 1>)(a, blocks, stream);
}

}  // namespace percepta::backends::cuda
