// Persistent flash attention on wgmma. Each warpgroup has 64 queries, and takes the softmax of a
// block of keys while the tensor cores serve the others.
//
// The arithmetic on each score bounds its speed, so no running maximum is kept. A row's weights are
// relative to the highest score of its first block, which costs no precision in floating point.
// That base is raised only when a block's weights come out too large.
#include <algorithm>
#include <cmath>

#include "backends/cuda/hopper/kernels.h"
#include "backends/cuda/hopper/pipeline.cuh"

namespace percepta::backends::cuda::hopper {
namespace {

constexpr int kKeys = kGroupRows;  // In a block.
constexpr float kMostWeight = 0x1p24F;

/// A block has as many warpgroups as have room for their sums in the registers.
constexpr int groups_for(int width) { return width <= 72 ? 4 : 3; }
constexpr int threads_for(int width) { return (1 + groups_for(width)) * kGroupThreads; }

struct Flash {
  CUtensorMap q;
  CUtensorMap k;
  CUtensorMap v;
  Matrix y;
  const QueryTile* tiles;
  int items;  ///< Each is one head of one tile.
  int heads;
  int heads_per_key_head;
  int width;
  float scale;  ///< For powers of two.
};

/// Heads are padded with zeros to kWidth.
template <int kWidth>
class FlashBlock {
 public:
  /// Short rows spare zeros, but TMA loads them slowly from heads that do not start on 32 bytes.
  static constexpr int kSpan = kWidth == 80 || kWidth == 96 ? 64 : 128;
  static constexpr int kBoxBytes = kKeys * kSpan;
  static constexpr int kGroups = groups_for(kWidth);
  static constexpr int kBoxes = (2 * kWidth + kSpan - 1) / kSpan;
  /// 64 rows of one head.
  using Panel = char[kBoxes * kBoxBytes];
  static constexpr int kStages = (kMostSharedBytes - 1024) / sizeof(Panel) / 2 - kGroups;

  struct alignas(1024) Storage {
    Panel queries[2][kGroups];
    /// A stage has one block's keys, and the values of the block before.
    Panel keys[kStages];
    Panel values[kStages];
    Ring<2> query_ring;
    Ring<kStages> ring;
  };

  __device__ explicit FlashBlock(const Flash& flash)
      : f_(flash), storage_(*static_cast<Storage*>(shared_memory())) {}

  __device__ void run() {
    if (threadIdx.x == 0) {
      prefetch(f_.q);
      prefetch(f_.k);
      prefetch(f_.v);
      storage_.query_ring.initialise(kGroups * kGroupWarps);
      storage_.ring.initialise(kGroups * kGroupWarps);
    }
    publish_barriers();
    follow_earlier_kernels();
    if (warp_ < kGroupWarps) {
      lower_registers<32>();
      if (warp_ == 0 && is_elected()) produce();
    } else {
      raise_registers<kGroups == 4 ? 112 : 160>();
      consume();
    }
  }

 private:
  /// The last tiles go first: L2 still holds their rows, and the next product starts where this
  /// ends.
  __device__ const QueryTile& tile_of(int item) const {
    return f_.tiles[(f_.items - 1 - item) / f_.heads];
  }

  __device__ static int blocks_of(int keys) { return (keys + kKeys - 1) / kKeys; }

  /// The first block takes the odd keys, and the others are whole. So no block reaches beyond its
  /// segment, where another input's NaN would spoil even a weight of zero.
  __device__ static int in_first_block(int keys) { return (keys - 1) % kKeys + 1; }

  __device__ static void fetch(Panel& to, const CUtensorMap& map, int head, int row,
                               Barrier& full) {
#pragma unroll
    for (int box = 0; box < kBoxes; ++box)
      load_box(to + box * kBoxBytes, map, {box * kSpan / 2, head, row}, full);
  }

  __device__ void produce() {
    for (int item = blockIdx.x; item < f_.items; item += gridDim.x, query_cursor_.advance()) {
      const QueryTile tile = tile_of(item);
      const int head = item % f_.heads;
      const int groups = blocks_of(tile.queries);
      Barrier& has_queries = storage_.query_ring.claim(query_cursor_, groups * sizeof(Panel));
#pragma unroll 1
      for (int group = 0; group < groups; ++group) {
        fetch(storage_.queries[query_cursor_.stage][group], f_.q, head,
              tile.first_query + group * kGroupRows, has_queries);
      }
      const int key_head = head / f_.heads_per_key_head;
      const int blocks = blocks_of(tile.keys);
      const auto row_of = [&](int block) {
        return tile.first_key + max(tile.keys - (blocks - block) * kKeys, 0);
      };
#pragma unroll 1
      for (int block = 0; block <= blocks; ++block, cursor_.advance()) {
        const int panels = block > 0 && block < blocks ? 2 : 1;
        Barrier& full = storage_.ring.claim(cursor_, panels * sizeof(Panel));
        if (block < blocks)
          fetch(storage_.keys[cursor_.stage], f_.k, key_head, row_of(block), full);
        if (block > 0)
          fetch(storage_.values[cursor_.stage], f_.v, key_head, row_of(block - 1), full);
      }
    }
  }

  __device__ int group() const { return warp_ / kGroupWarps - 1; }

  __device__ void consume() {
    for (int item = blockIdx.x; item < f_.items; item += gridDim.x) {
      const QueryTile& tile = tile_of(item);
      const int keys = uniform(tile.keys);
      storage_.query_ring.await_full(query_cursor_);
      if (group() * kGroupRows < uniform(tile.queries)) {
        attend(keys);
        write(item);
      } else {
        let_pass(blocks_of(keys) + 1);
      }
    }
  }

  /// A warpgroup without queries still hands back each stage.
  __device__ void let_pass(int stages) {
    storage_.query_ring.release(query_cursor_);
    for (int i = 0; i < stages; ++i) {
      storage_.ring.await_full(cursor_);
      __syncwarp();
      storage_.ring.release(cursor_);
    }
  }

  __device__ void attend(int keys) {
    multiply<true, false>();
    if (in_first_block(keys) < kKeys) hide_keys_from(in_first_block(keys));
#pragma unroll
    for (int row = 0; row < 2; ++row) base_[row] = highest_score(row);
    weigh(totals_);
#pragma unroll
    for (float& sum : sums_) sum = 0;
    pin(sums_);
#pragma unroll 1
    for (int left = blocks_of(keys) - 1; left > 0; --left) {
      multiply<true, true>();
      float added[2];
      weigh(added);
      if (__any_sync(kAllLanes, fmaxf(added[0], added[1]) > kMostWeight)) {
        raise_bases(added);
        weigh(added);
      }
      totals_[0] += added[0];
      totals_[1] += added[1];
    }
    storage_.query_ring.release(query_cursor_);
    multiply<false, true>();
  }

  /// Takes the next stage: adds its values by the present weights, and scores its keys.
  template <bool kHasKeys, bool kHasValues>
  __device__ void multiply() {
    storage_.ring.await_full(cursor_);
    begin_products();
    if constexpr (kHasValues) {
      const uint64_t values = descriptor_of<kSpan>(storage_.values[cursor_.stage], kBoxBytes);
#pragma unroll
      for (int step = 0; step < kKeys / 16; ++step)
        multiply_add(sums_, weights_[step], moved(values, 16 * step * kSpan));
    }
    if constexpr (kHasKeys) {
      const uint64_t queries = descriptor_of<kSpan>(storage_.queries[query_cursor_.stage][group()]);
      const uint64_t keys = descriptor_of<kSpan>(storage_.keys[cursor_.stage]);
      multiply_add<false>(scores_, queries, keys);
#pragma unroll
      for (int byte = 32; byte < 2 * kWidth; byte += 32) {
        const int offset = byte / kSpan * kBoxBytes + byte % kSpan;
        multiply_add(scores_, moved(queries, offset), moved(keys, offset));
      }
    }
    commit_products();
    await_products<0>();
    if constexpr (kHasValues) pin(sums_);
    if constexpr (kHasKeys) pin(scores_);
    storage_.ring.release(cursor_);
  }

  __device__ void hide_keys_from(int first) {
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      if (i / 4 * 8 + i % 2 >= first - lane() % 4 * 2) scores_[i] = -INFINITY;
    }
  }

  /// Four neighbouring lanes share a row.
  __device__ static float row_max(float value) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, 1));
    return fmaxf(value, __shfl_xor_sync(kAllLanes, value, 2));
  }

  /// The highest scaled score in this block of one of the lane's rows. It is never minus infinity.
  __device__ float highest_score(int row) const {
    float highest = kLowestScore;
#pragma unroll
    for (int i = 2 * row; i < kKeys / 2; i += 4)
      highest = fmaxf(highest, fmaxf(scores_[i], scores_[i + 1]));
    return row_max(highest) * f_.scale;
  }

  /// Turns scores into weights, and gives this lane's total for each of its rows.
  __device__ void weigh(float (&totals)[2]) {
#pragma unroll
    for (int i = 0; i < kKeys / 2; i += 2) {
      const int row = i / 2 % 2;
      const float left = quick_power_of_two(fmaf(scores_[i], f_.scale, -base_[row]));
      const float right = quick_power_of_two(fmaf(scores_[i + 1], f_.scale, -base_[row]));
      totals[row] = i < 4 ? left + right : totals[row] + (left + right);
      weights_[i / 8][i / 2 % 4] = packed(left, right);
    }
  }

  /// Each row decides for itself, so that its bits do not depend on its neighbours.
  __device__ void raise_bases(const float (&added)[2]) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float highest = highest_score(row);
      const float base = row_max(added[row]) > kMostWeight ? highest : base_[row];
      const float fading = quick_power_of_two(base_[row] - base);
      base_[row] = base;
      totals_[row] *= fading;
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) sums_[i / 2 * 4 + 2 * row + i % 2] *= fading;
    }
  }

  __device__ void write(int item) const {
    const QueryTile tile = tile_of(item);
    const int first_column = item % f_.heads * f_.width + lane() % 4 * 2;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float total = totals_[row] + __shfl_xor_sync(kAllLanes, totals_[row], 1);
      total += __shfl_xor_sync(kAllLanes, total, 2);
      const float scale = quick_reciprocal(total);
      const int query = (warp_ - kGroupWarps) * 16 + 8 * row + lane() / 4;
      if (query >= tile.queries) continue;
      char* const first = address(f_.y, tile.first_query + query, first_column);
#pragma unroll
      for (int column = 0; column < kWidth; column += 8) {
        if (column >= f_.width) break;
        const float left = sums_[column / 2 + 2 * row] * scale;
        const float right = sums_[column / 2 + 2 * row + 1] * scale;
        if (f_.y.is_bf16) {
          *reinterpret_cast<uint32_t*>(first + 2 * column) = packed(left, right);
        } else {
          *reinterpret_cast<float2*>(first + 4 * column) = {left, right};
        }
      }
    }
  }

  const Flash& f_;
  Storage& storage_;
  int warp_ = warp();
  Cursor<2> query_cursor_;
  Cursor<kStages> cursor_;
  float scores_[kKeys / 2];
  uint32_t weights_[kKeys / 16][4];
  float sums_[kWidth / 2];
  float base_[2];    ///< The scaled score whose weight is 1, for each of the lane's two rows.
  float totals_[2];  ///< The lane's share of each row's total weight; four lanes have a row.
};

template <int kWidth, int kThreads>
__global__ void __launch_bounds__(kThreads, 1) flash_kernel(const __grid_constant__ Flash flash) {
  FlashBlock<kWidth>(flash).run();
}

template <int kWidth>
void launch_flash(const Attention& a, cudaStream_t stream) {
  constexpr Box kBox{FlashBlock<kWidth>::kSpan, kKeys};
  const int width = a.q.columns / a.heads;
  const int key_heads = a.k.columns / width;
  const Flash flash{tensor_map_of(a.q, kBox, a.heads),
                    tensor_map_of(a.k, kBox, key_heads),
                    tensor_map_of(a.v, kBox, key_heads),
                    a.y,
                    a.tiles,
                    a.tile_count * a.heads,
                    a.heads,
                    a.heads / key_heads,
                    width,
                    a.scale * kLog2E};
  launch(flash_kernel<kWidth, threads_for(kWidth)>, std::min(flash.items, multiprocessors()),
         threads_for(kWidth), sizeof(typename FlashBlock<kWidth>::Storage), stream, flash);
}

}  // namespace

int tile_queries_for(const std::vector<int64_t>& queries_of_segments, int heads, int head_width) {
  constexpr double kGroupsThatKeepItBusy = 2.5;
  const auto cost_of = [&](int groups) {
    int64_t tiles = 0;
    for (const int64_t queries : queries_of_segments)
      tiles += blocks_for(queries, groups * kGroupRows);
    return blocks_for(tiles * heads, multiprocessors()) *
           std::max<double>(groups, kGroupsThatKeepItBusy);
  };
  int best = groups_for(head_width);
  for (int groups = best - 1; groups >= 2; --groups) {
    if (cost_of(groups) < cost_of(best)) best = groups;
  }
  return best * kGroupRows;
}

void attend(const Attention& a, cudaStream_t stream) {
  const int width = a.q.columns / a.heads;
  (width <= 64   ? launch_flash<64>
   : width <= 72 ? launch_flash<72>
   : width <= 80 ? launch_flash<80>
   : width <= 96 ? launch_flash<96>
                 : launch_flash<kWidestHead>)(a, stream);
}

}  // namespace percepta::backends::cuda::hopper
