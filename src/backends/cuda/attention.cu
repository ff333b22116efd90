// Flash attention over segments, on tensor cores in bf16.
#include <algorithm>

#include "backends/cuda/attention.cuh"

namespace percepta::backends::cuda {
namespace {

constexpr int kWidestFused = 256;
constexpr int kShortTile = 16 * kWarps;
#if __CUDA_ARCH__ >= 900
constexpr int kWindowsAtOnce = 5;  // On a multiprocessor.
#else
constexpr int kWindowsAtOnce = 4;  // With five, sm_80's code spills a register.
#endif

/// Each query's terms for each column of keys, and then for each line.
__global__ void terms_kernel(Attention a) {
  follow_earlier_kernels();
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

/// Heads are padded with zeros to kWidth. A warp has kMTiles M tiles of 16 queries. With two,
/// there are no registers left for adjusting scores.
/// kInWindows is for segments of one tile and one block of keys, with no adjusting. Memory's
/// latency bounds those, so they need few registers and little shared memory, and many run at once.
template <int kWidth, int kMTiles, bool kInWindows>
class Fused {
 public:
  static constexpr int kQueries = 16 * kMTiles * kWarps;
  static constexpr int kKeys = kWidth > 128 ? 32 : 64;
  static constexpr int kPitch = kWidth + 8;  // So that eight rows lie in different banks.
  static constexpr int kSharedBytes = (kQueries + (kInWindows ? 2 : 4) * kKeys) * kPitch * 2;
  /// Otherwise they are read from shared memory for each block of keys.
  static constexpr bool kHoldsQueries = kWidth * kMTiles <= 128 && !kInWindows;

  /// Windows go from the last to the first, since L2 still holds the last rows.
  __device__ explicit Fused(const Attention& a)
      : a_(a),
        block_(kInWindows ? Block(a, (gridDim.x - 1 - blockIdx.x) / a.heads, blockIdx.x % a.heads)
                          : Block(a)) {
#pragma unroll
    for (float& highest : highest_) highest = kLowestScore;
  }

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
    const int begin = kInWindows ? 0 : tile.seen_begin / kKeys * kKeys;
    const int end = kInWindows ? kKeys : tile.seen_end;
    const bool adjusts =
        kMTiles == 1 && !kInWindows && (a_.grid_width > 0 || a_.soft_cap > 0 || block_.is_banded());
    fetch_keys(begin);
    await_copies();
    __syncthreads();
    if (a_.kernel.rotates_queries) rotate(queries, tile.first_query, tile.queries);
    if (kInWindows && a_.kernel.rotates_keys) rotate(stage(0), tile.first_key, tile.keys);
    __syncthreads();
    if constexpr (kHoldsQueries) take_queries(queries);
    for (int first = begin; first < end; first += kKeys) {
      await_copies();
      __syncthreads();
      if (first + kKeys < end) fetch_keys(first + kKeys);
      float scores[kMTiles][kKeys / 8][4] = {};
      score(queries, stage(first), scores);
      if (adjusts) {
        adjust(first, scores);
      } else if (first + kKeys > tile.keys) {
        hide_padding(tile.keys - first, scores);
      }
      weigh(scores);
      add_values(stage(first) + kKeys * kPitch, scores);
    }
    write(queries);
  }

 private:
  using Scores = float[kMTiles][kKeys / 8][4];

  __device__ static int lane() { return static_cast<int>(threadIdx.x) % kWarp; }
  __device__ static int first_row(int m_tile) {
    return (static_cast<int>(threadIdx.x) / kWarp * kMTiles + m_tile) * 16;
  }

  /// Whether the head from `column` on lies in aligned chunks of 16 bytes.
  __device__ bool has_whole_chunks(const Matrix& x, int column) const {
    return block_.width % 8 == 0 && x.stride % 8 == 0 &&
           reinterpret_cast<uintptr_t>(address(x, 0, column)) % 16 == 0;
  }

  /// `count` rows of one head, and zeros around them.
  template <int kRows>
  __device__ void fetch(const Matrix& x, int first, int count, int column, uint16_t* to) const {
    const auto* from = reinterpret_cast<const uint16_t*>(address(x, first, column));
    if (has_whole_chunks(x, column)) {
#pragma unroll 1
      for (int i = 8 * static_cast<int>(threadIdx.x); i < kRows * kWidth; i += 8 * kThreads) {
        const int r = i / kWidth;
        const int c = i % kWidth;
        const bool is_inside = r < count && c < block_.width;
        begin_copy(to + r * kPitch + c, is_inside ? from + r * x.stride + c : from, is_inside);
      }
      return;
    }
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < kRows * kWidth; i += kThreads) {
      const int r = i / kWidth;
      const int c = i % kWidth;
      to[r * kPitch + c] = r < count && c < block_.width ? from[r * x.stride + c] : 0;
    }
  }

  /// In place, `count` rows that were fetched from row `first` on. Two threads share a row, and
  /// load several of its angles before they wait for one.
  __device__ void rotate(uint16_t* rows, int first, int count) const {
    constexpr int kAtOnce = kWidth == 80 ? 5 : 4;
    const int quads = block_.width / 8;
    for (int r = static_cast<int>(threadIdx.x) / 2; r < count; r += kThreads / 2) {
      auto* const row = reinterpret_cast<uint2*>(rows + r * kPitch);
      for (int own = static_cast<int>(threadIdx.x) % 2; own < quads; own += 2 * kAtOnce) {
        QuadAngles angles[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i)
          angles[i] = QuadAngles::at(a_.angles, first + r, 4 * min(own + 2 * i, quads - 1));
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const int quad = own + 2 * i;
          if (quad >= quads) break;
          Quad left = widened(row[quad]);
          Quad right = widened(row[quads + quad]);
          angles[i].rotate(left, right);
          row[quad] = narrowed(left);
          row[quads + quad] = narrowed(right);
        }
      }
    }
  }

  /// Sixteen columns of an M tile.
  __device__ static void read_queries(uint32_t (&to)[4], const uint16_t* queries, int m_tile,
                                      int c) {
    load_matrices(to,
                  queries + (first_row(m_tile) + lane() % 16) * kPitch + 16 * c + lane() / 16 * 8);
  }

  __device__ void take_queries(const uint16_t* queries) {
#pragma unroll
    for (int s = 0; s < kMTiles; ++s) {
#pragma unroll
      for (int c = 0; c < kWidth / 16; ++c) read_queries(q_[s][c], queries, s, c);
    }
  }

  __device__ void score(const uint16_t* queries, const uint16_t* keys, Scores& scores) {
    keys += (lane() / 16 * 8 + lane() % 8) * kPitch + lane() / 8 % 2 * 8;
#pragma unroll
    for (int c = 0; c < kWidth / 16; ++c) {
      const int held = kHoldsQueries ? c : 0;
      if constexpr (!kHoldsQueries) {
#pragma unroll
        for (int s = 0; s < kMTiles; ++s) read_queries(q_[s][0], queries, s, c);
      }
#pragma unroll
      for (int n = 0; n < kKeys / 8; n += 2) {
        uint32_t k[4];
        load_matrices(k, keys + 8 * n * kPitch + 16 * c);
#pragma unroll
        for (int s = 0; s < kMTiles; ++s) {
          multiply_add(scores[s][n], q_[s][held], k[0], k[1]);
          multiply_add(scores[s][n + 1], q_[s][held], k[2], k[3]);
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

  __device__ static void hide_padding(int keys, Scores& scores) {
#pragma unroll
    for (auto& of_m_tile : scores) {
#pragma unroll
      for (int i = 0; i < kKeys / 2; ++i) {
        if (i / 4 * 8 + lane() % 4 * 2 + i % 2 >= keys) of_m_tile[i / 4][i % 4] = -INFINITY;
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
      float top = highest_[i];
#pragma unroll
      for (const auto& four : scores[s]) top = fmaxf(top, fmaxf(four[pair], four[pair + 1]));
      top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 1));
      top = fmaxf(top, __shfl_xor_sync(kAllLanes, top, 2));
      const float fading = quick_power_of_two((highest_[i] - top) * scale);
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

  /// Calls `take(row, column, left, right)` for each two neighbours in this lane's results.
  template <class Take>
  __device__ void for_results(const Take& take) const {
#pragma unroll
    for (int i = 0; i < 2 * kMTiles; ++i) {
      float total = totals_[i] + __shfl_xor_sync(kAllLanes, totals_[i], 1);
      total += __shfl_xor_sync(kAllLanes, total, 2);
      const float scale = 1 / total;
#pragma unroll
      for (int n = 0; n < kWidth / 8; ++n) {
        const float* const pair = &sums_[i / 2][n][i % 2 * 2];
        take(first_row(i / 2) + lane() / 4 + i % 2 * 8, 8 * n + lane() % 4 * 2, pair[0] * scale,
             pair[1] * scale);
      }
    }
  }

  /// Where it can, a warp gathers its results in the place of its queries, and writes 16 bytes at
  /// a time.
  __device__ void write(uint16_t* queries) const {
    const QueryTile& tile = block_.tile;
    if (!a_.y.is_bf16 || !has_whole_chunks(a_.y, block_.first_column)) {
      return for_results([&](int row, int c, float left, float right) {
        if (row >= tile.queries) return;
        const int column = block_.first_column + c;
        if (c < block_.width) store(a_.y, tile.first_query + row, column, left);
        if (c + 1 < block_.width) store(a_.y, tile.first_query + row, column + 1, right);
      });
    }
    __syncwarp();
    for_results([&](int row, int c, float left, float right) {
      *reinterpret_cast<uint32_t*>(queries + row * kPitch + c) = packed(left, right);
    });
    __syncwarp();
    for (int i = 8 * lane(); i < 16 * kMTiles * kWidth; i += 8 * kWarp) {
      const int row = first_row(0) + i / kWidth;
      const int c = i % kWidth;
      if (row >= tile.queries || c >= block_.width) continue;
      *reinterpret_cast<uint4*>(address(a_.y, tile.first_query + row, block_.first_column + c)) =
          *reinterpret_cast<const uint4*>(queries + row * kPitch + c);
    }
  }

  const Attention& a_;
  Block block_;
  uint32_t q_[kMTiles][kHoldsQueries ? kWidth / 16 : 1][4] = {};
  float sums_[kMTiles][kWidth / 8][4] = {};
  /// For each of a lane's rows, two in an M tile. A row's total is spread over four lanes.
  float highest_[2 * kMTiles] = {};
  float totals_[2 * kMTiles] = {};
};

template <int kWidth, int kMTiles, bool kInWindows>
__global__ void __launch_bounds__(kThreads, kInWindows ? kWindowsAtOnce : 1)
    fused_kernel(const __grid_constant__ Attention a) {
  follow_earlier_kernels();
  Fused<kWidth, kMTiles, kInWindows>(a).run();
}

template <int kWidth, int kMTiles, bool kInWindows = false>
void launch_fused(const Attention& a, dim3 blocks, cudaStream_t stream) {
  launch(fused_kernel<kWidth, kMTiles, kInWindows>, blocks, kThreads,
         Fused<kWidth, kMTiles, kInWindows>::kSharedBytes, stream, a);
}

}  // namespace

AttentionKernel attention_kernel_for(const AttentionShape& shape) {
  const int width = shape.head_width;
  if (!shape.is_bf16 || width > kWidestFused || shape.grid_height == 1)
    return {false, kPlainTileQueries};
  // Two M tiles halve the reads of shared memory, where the registers can hold them.
  const bool has_two_m_tiles =
      width > 32 && width <= 80 && shape.most_queries >= 512 && !shape.adjusts_scores;
  const bool can_rotate = width % 8 == 0;
  const bool is_in_windows = width <= 80 && !shape.adjusts_scores &&
                             std::max(shape.most_queries, shape.most_keys) <= kShortTile;
  // Keys that several tiles read are better rotated once, before.
  return {true, has_two_m_tiles ? 2 * kShortTile : kShortTile, can_rotate,
          can_rotate && is_in_windows, is_in_windows};
}

void attend(const Attention& a, cudaStream_t stream) {
  const dim3 blocks(a.tile_count, a.heads);
  const int width = a.q.columns / a.heads;
  if (a.grid_height > 1) launch(terms_kernel, blocks, kThreads, 0, stream, a);
  if (!a.kernel.uses_tensor_cores) return attend_plainly(a, stream);
  if (a.kernel.is_in_windows) {
    return (width <= 64 ? launch_fused<64, 1, true>
                        : launch_fused<80, 1, true>)(a, blocks.x * blocks.y, stream);
  }
  if (a.kernel.tile_queries > kShortTile)
    return (width <= 64 ? launch_fused<64, 2> : launch_fused<80, 2>)(a, blocks, stream);
  (width <= 32    ? launch_fused<32, 1>
   : width <= 64  ? launch_fused<64, 1>
   : width <= 80  ? launch_fused<80, 1>
   : width <= 128 ? launch_fused<128, 1>
                  : launch_fused<kWidestFused, 1>)(a, blocks, stream);
}

}  // namespace percepta::backends::cuda
