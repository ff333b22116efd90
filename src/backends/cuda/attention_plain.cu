// Flash attention in f32 arithmetic, for heads of any width.
#include "backends/cuda/attention.cuh"

namespace percepta::backends::cuda {
namespace {

constexpr int kWarpQueries = kPlainTileQueries / kWarps;
constexpr int kKeys = kWarp;
constexpr int kDepth = 64;           // Columns of q and k in shared memory at a time.
constexpr int kColumns = 4 * kWarp;  // Of the result, in one block.

struct alignas(16) Staged {
  float queries[kPlainTileQueries][kDepth];
  float weights[kPlainTileQueries][kKeys];
  float keys[kKeys][kDepth + 1];  // So that the lanes' keys lie in different banks.
};

/// A warp has eight queries. A lane has one key while they are scored, and four columns while the
/// values are summed.
class Plain {
 public:
  __device__ explicit Plain(const Attention& a)
      : a_(a), block_(a), staged_(*static_cast<Staged*>(shared_memory())) {}

  __device__ void run() {
    const QueryTile& tile = block_.tile;
#pragma unroll
    for (float& highest : highest_) highest = kLowestScore;
    for (int first = tile.seen_begin; first < tile.seen_end; first += kKeys) {
      float scores[kWarpQueries] = {};
      for (int column = 0; column < block_.width; column += kDepth) score(first, column, scores);
      weigh(first, scores);
      __syncwarp();
      add_values(first);
    }
    Matrix head = a_.y;
    head.columns = block_.first_column + block_.width;
#pragma unroll
    for (int i = 0; i < kWarpQueries; ++i) {
      const float scale = 1 / warp_sum(totals_[i]);
      if (row_of(i) < tile.queries) {
        store_quad(head, tile.first_query + row_of(i), block_.first_column + own_column(),
                   sums_[i] * scale);
      }
    }
  }

 private:
  __device__ static int lane() { return static_cast<int>(threadIdx.x) % kWarp; }
  __device__ static int row_of(int i) {
    return static_cast<int>(threadIdx.x) / kWarp * kWarpQueries + i;
  }
  __device__ static int own_column() {
    return static_cast<int>(blockIdx.z) * kColumns + 4 * lane();
  }

  /// Adds the products over the columns from `column` on. Neighbouring threads read neighbours.
  __device__ void score(int first, int column, float (&scores)[kWarpQueries]) const {
    static_assert(kPlainTileQueries == kKeys);
    const QueryTile& tile = block_.tile;
    const int depth = min(kDepth, block_.width - column);
    __syncthreads();
    for (int i = static_cast<int>(threadIdx.x); i < kKeys * depth; i += kThreads) {
      const int r = i / depth;
      const int c = i % depth;
      staged_.queries[r][c] =
          load(a_.q, tile.first_query + min(r, tile.queries - 1), block_.first_column + column + c);
      staged_.keys[r][c] = load(a_.k, tile.first_key + min(first + r, tile.seen_end - 1),
                                block_.first_key_column + column + c);
    }
    __syncthreads();
    for (int c = 0; c < depth; ++c) {
      const float key = staged_.keys[lane()][c];
#pragma unroll
      for (int i = 0; i < kWarpQueries; ++i) scores[i] += staged_.queries[row_of(i)][c] * key;
    }
  }

  /// Turns scores into weights, and fades what has been summed if one is the highest yet.
  __device__ void weigh(int first, const float (&scores)[kWarpQueries]) {
#pragma unroll
    for (int i = 0; i < kWarpQueries; ++i) {
      const int query = block_.tile.first_query + row_of(i);
      const int key = first + lane();
      float score = -INFINITY;
      if (row_of(i) < block_.tile.queries && block_.sees(query, key)) {
        const float position = a_.grid_width > 0 ? block_.position(a_, query, key) : 0;
        score = soft_capped(a_, scores[i] + position) * a_.scale;
      }
      const float top = warp_max(fmaxf(highest_[i], score));
      const float weight = expf(score - top);
      const float fading = expf(highest_[i] - top);
      staged_.weights[row_of(i)][lane()] = weight;
      sums_[i] = sums_[i] * fading;
      totals_[i] = totals_[i] * fading + weight;
      highest_[i] = top;
    }
  }

  __device__ void add_values(int first) {
    const QueryTile& tile = block_.tile;
    if (own_column() >= block_.width) return;
    Quad added[kWarpQueries] = {};  // Summed by themselves, which rounds less.
    for (int key = 0; key < min(kKeys, tile.seen_end - first); ++key) {
      const Quad value =
          load_quad(a_.v, tile.first_key + first + key, block_.first_key_column + own_column());
#pragma unroll
      for (int i = 0; i < kWarpQueries; ++i)
        added[i] = added[i] + value * staged_.weights[row_of(i)][key];
    }
#pragma unroll
    for (int i = 0; i < kWarpQueries; ++i) sums_[i] = sums_[i] + added[i];
  }

  const Attention& a_;
  Block block_;
  Staged& staged_;
  Quad sums_[kWarpQueries] = {};
  float highest_[kWarpQueries] = {};
  float totals_[kWarpQueries] = {};  ///< Of this lane's keys.
};

__global__ void __launch_bounds__(kThreads) plain_kernel(const __grid_constant__ Attention a) {
  follow_earlier_kernels();
  Plain(a).run();
}

}  // namespace

void attend_plainly(const Attention& a, cudaStream_t stream) {
  launch(plain_kernel, dim3(a.tile_count, a.heads, blocks_for(a.q.columns / a.heads, kColumns)),
         kThreads, sizeof(Staged), stream, a);
}

}  // namespace percepta::backends::cuda
