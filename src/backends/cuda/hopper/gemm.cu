// A persistent GEMM kernel on wgmma. Two warpgroups take a block's tiles in turn, so that one
// finishes its sums while the other multiplies.
#include <algorithm>
#include <optional>

#include "backends/cuda/hopper/kernels.h"
#include "backends/cuda/hopper/pipeline.cuh"

namespace percepta::backends::cuda::hopper {
namespace {

constexpr int kDepthBytes = 128;  // Of a row in a stage.
constexpr int kDepth = kDepthBytes / 2;
constexpr int kGemmThreads = 3 * kGroupThreads;
/// The blocks of a cluster have tiles one above the other, and each loads half of their weight for
/// both. L2 could not feed them otherwise.
constexpr int kCluster = 2;
/// Results leave through slabs in shared memory, each of a warp's 16 rows.
constexpr Box kSlab{64, 16};
constexpr int kSlabBytes = kSlab.row_bytes * kSlab.rows;
constexpr int kSlabs = 3;  // Of each warp.

/// The activation x · sigmoid(x · (a + b x² + c x⁴)), with these times −log₂ e.
struct alignas(16) Sigmoid {
  float a, b, c;
  float most_square = 36;  ///< The fit ends there, where both GELUs have long been 0 or x.
};

constexpr Sigmoid sigmoid_of(Activation activation) {
  constexpr float k = -kLog2E;
  switch (activation) {
    case Activation::kSilu:
      return {k, 0, 0};
    case Activation::kQuickGelu:
      return {k * 1.702F, 0, 0};
    case Activation::kGeluTanh:
      return {k * 1.5957691F, k * 1.5957691F * 0.044715F, 0};
    case Activation::kGelu:  // This fit is within 2.6e-5 of it.
      return {k * 1.5950055F, k * 0.074020627F, k * -0.00070454799F};
    default:
      return {};
  }
}

__device__ float activated(const Sigmoid& s, float x) {
  const float square = fminf(x * x, s.most_square);
  const float slope = fmaf(fmaf(s.c, square, s.b), square, s.a);
  return x * quick_reciprocal(1 + quick_power_of_two(x * slope));
}

struct Gemm {
  CUtensorMap x;
  CUtensorMap weight;  ///< Its box is half of a tile's rows.
  CUtensorMap y;
  const float* biases[2];  ///< Those of a tile's two halves. Either may be null.
  Sigmoid sigmoid;
  int outputs;
  int k_blocks;
  int column_tiles;
  int cluster_tiles;
  bool adds;  ///< The residual is already in y.
};

/// What becomes of the sums. All but the first give bf16. A gated tile's second half gives the
/// factors of its first.
enum class Ending { kFloats, kPlain, kActivated, kGated };

Ending ending_of(const Epilogue& epilogue, const Matrix& y) {
  if (!y.is_bf16) return Ending::kFloats;
  if (epilogue.is_gated) return Ending::kGated;
  return epilogue.activation == Activation::kNone ? Ending::kPlain : Ending::kActivated;
}

/// A tile has kMTiles M tiles of 64 rows of x, and kColumns rows of the weight.
template <int kMTiles, int kColumns, Ending kEnding>
class GemmBlock {
 public:
  static constexpr int kRows = kMTiles * kGroupRows;
  static constexpr int kHalf = kColumns / 2;
  static constexpr bool kIsBf16 = kEnding != Ending::kFloats;
  static constexpr bool kIsGated = kEnding == Ending::kGated;
  static constexpr int kOutputs = kIsGated ? kHalf : kColumns;
  static constexpr int kStageBytes = (kRows + kColumns) * kDepthBytes;
  static constexpr int kStages =
      (kMostSharedBytes - 2 * kGroupWarps * kSlabs * kSlabBytes - 1024) / kStageBytes;

  struct alignas(1024) Storage {
    char stages[kStages][kStageBytes];  ///< x's rows, and then the weight's.
    char slabs[2 * kGroupWarps][kSlabs][kSlabBytes];
    Ring<kStages> ring;
    Sigmoid sigmoid;
  };

  __device__ explicit GemmBlock(const Gemm& gemm)
      : g_(gemm), storage_(*static_cast<Storage*>(shared_memory())) {}

  __device__ void run() {
    if (threadIdx.x == 0) {
      prefetch(g_.x);
      prefetch(g_.weight);
      prefetch(g_.y);
      storage_.sigmoid = g_.sigmoid;
      storage_.ring.initialise(kGroupWarps * kCluster);
    }
    publish_barriers();
    if (warp_ < kGroupWarps) {
      lower_registers<24>();
      if (warp_ == 0 && is_elected()) produce();
    } else {
      raise_registers<240>();
      consume();
    }
  }

 private:
  struct Tile {
    int first_row;
    int first_output;
  };

  __device__ static int rank() { return static_cast<int>(blockIdx.x) % kCluster; }
  __device__ static int first_tile() { return static_cast<int>(blockIdx.x) / kCluster; }
  __device__ static int tile_step() { return static_cast<int>(gridDim.x) / kCluster; }

  /// The tiles run along x's rows first, so that x is read once and the weight stays in L2.
  __device__ Tile tile_at(int index) const {
    return {(index / g_.column_tiles * kCluster + rank()) * kRows,
            index % g_.column_tiles * kOutputs};
  }

  __device__ void produce() {
    follow_earlier_kernels();
    for (int index = first_tile(); index < g_.cluster_tiles; index += tile_step()) {
      const Tile tile = tile_at(index);
      const int weight_row = tile.first_output + rank() * (kIsGated ? g_.outputs : kHalf);
      for (int k_block = 0; k_block < g_.k_blocks; ++k_block, cursor_.advance()) {
        Barrier& full = storage_.ring.claim(cursor_, kStageBytes);
        char* const stage = storage_.stages[cursor_.stage];
        load_box(stage, g_.x, {k_block * kDepth, 0, tile.first_row}, full);
        multicast_box(stage + (kRows + rank() * kHalf) * kDepthBytes, g_.weight,
                      {k_block * kDepth, 0, weight_row}, full);
      }
    }
    // The block must outlive its twin's arrivals at its barriers.
    for (int stage = 0; stage < kStages; ++stage, cursor_.advance())
      storage_.ring.await_empty(cursor_);
  }

  /// Nothing is written before x has come, and so before the earlier kernels have ended.
  __device__ void consume() {
    const int group = warp_ / kGroupWarps - 1;
    cursor_.skip(group * g_.k_blocks);
    for (int index = first_tile() + group * tile_step(); index < g_.cluster_tiles;
         index += 2 * tile_step()) {
      const Tile tile = tile_at(index);
      start_from_biases(tile);
      if (index != first_tile()) await_turn(1 + group);
      int last_stage = 0;
      for (int k_block = 0; k_block < g_.k_blocks; ++k_block, cursor_.advance()) {
        storage_.ring.await_full(cursor_);
        accumulate(storage_.stages[cursor_.stage]);
        if (k_block == g_.k_blocks - 1 && index + tile_step() < g_.cluster_tiles)
          give_turn(2 - group);
        await_products<1>();
        if (k_block > 0) release(last_stage);
        last_stage = cursor_.stage;
      }
      await_products<0>();
#pragma unroll
      for (auto& sums : sums_) pin(sums);
      release(last_stage);
      cursor_.skip(g_.k_blocks);
      write(tile);
    }
    if (is_elected()) await_stores<0>();
  }

  __device__ void release(int stage) {
    if (lane() < kCluster) storage_.ring.empty[stage].arrive_in(lane());
  }

  __device__ void start_from_biases(const Tile& tile) {
#pragma unroll
    for (int column = 0; column < kColumns; column += 8) {
      const float* const biases = column < kHalf ? g_.biases[0] : g_.biases[1];
      const int output = tile.first_output + column - (kIsGated && column >= kHalf ? kHalf : 0);
      const float2 pair = biases != nullptr && output < g_.outputs
                              ? reinterpret_cast<const float2*>(biases + output)[lane() % 4]
                              : float2{};
#pragma unroll
      for (int i = 0; i < 4 * kMTiles; ++i)
        sums_[i / 4][column / 2 + i % 4] = i % 2 == 0 ? pair.x : pair.y;
    }
#pragma unroll
    for (auto& sums : sums_) pin(sums);
  }

  __device__ void accumulate(const char* stage) {
    const uint64_t first = descriptor_of<kDepthBytes>(stage);
    begin_products();
#pragma unroll
    for (int byte = 0; byte < kDepthBytes; byte += 32) {
#pragma unroll
      for (int m = 0; m < kMTiles; ++m) {
        multiply_add(sums_[m], moved(first, m * kGroupRows * kDepthBytes + byte),
                     moved(first, kRows * kDepthBytes + byte));
      }
    }
    commit_products();
  }

  /// Activates the lane's share of a slab in place: kCount sums from `first` on.
  template <int kCount>
  __device__ void activate(float (&sums)[kColumns / 2], int first) const {
    if constexpr (kEnding < Ending::kActivated) return;
    // Unless each slab reads it anew, the compiler starts on all at once and spills registers.
    const Sigmoid sigmoid = storage_.sigmoid;
#pragma unroll
    for (int i = first; i < first + kCount; ++i) {
      sums[i] = activated(sigmoid, sums[i]);
      if constexpr (kIsGated) sums[i] *= sums[kHalf / 2 + i];
    }
  }

  __device__ void write(const Tile& tile) {
    constexpr int kSlabColumns = kSlab.row_bytes / (kIsBf16 ? 2 : 4);
    static_assert(kOutputs % kSlabColumns == 0);
#pragma unroll
    for (int m = 0; m < kMTiles; ++m) {
#pragma unroll
      for (int column = 0; column < kOutputs; column += kSlabColumns) {
        char* const slab = storage_.slabs[warp_ - kGroupWarps][slab_];
        slab_ = slab_ == kSlabs - 1 ? 0 : slab_ + 1;
        activate<kSlabColumns / 2>(sums_[m], column / 2);
        fill(slab, [&](int i) { return sums_[m][column / 2 + i]; });
        fence_for_tma();
        __syncwarp();
        if (is_elected()) {
          const int row = tile.first_row + m * kGroupRows + warp_ % kGroupWarps * kSlab.rows;
          store_box(g_.y, {tile.first_output + column, 0, row}, slab, !kIsBf16 && g_.adds);
          await_stores<kSlabs - 1>();
        }
        __syncwarp();
      }
    }
  }

  template <class Value>
  __device__ static void fill(char* slab, const Value& value) {
    if constexpr (kIsBf16) {
#pragma unroll
      for (int i = 0; i < 16; i += 8) {
        const auto pair = [&](int j) { return packed(value(i + j), value(i + j + 1)); };
        store_matrices(slab + swizzled<kSlab.row_bytes>(lane() % 16, i / 4 + lane() / 16),
                       {pair(0), pair(2), pair(4), pair(6)});
      }
    } else {
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        const int chunk =
            swizzled<kSlab.row_bytes>(lane() / 4 + i % 4 * 4, i / 4 * 2 + lane() % 4 / 2);
        reinterpret_cast<float2*>(slab + chunk)[lane() % 2] = {value(i), value(i + 1)};
      }
    }
  }

  const Gemm& g_;
  Storage& storage_;
  int warp_ = warp();
  Cursor<kStages> cursor_;
  int slab_ = 0;
  float sums_[kMTiles][kColumns / 2];
};

template <int kMTiles, int kColumns, Ending kEnding>
__global__ void __launch_bounds__(kGemmThreads, 1) gemm_kernel(const __grid_constant__ Gemm gemm) {
  GemmBlock<kMTiles, kColumns, kEnding>(gemm).run();
}

struct Tiling {
  int rows;
  int columns;
  Ending ending;
  void (*kernel)(Gemm);
  int shared_bytes;
};

template <int kMTiles, int kColumns, Ending kEnding>
constexpr Tiling kTiling{kMTiles * kGroupRows, kColumns, kEnding,
                         gemm_kernel<kMTiles, kColumns, kEnding>,
                         sizeof(typename GemmBlock<kMTiles, kColumns, kEnding>::Storage)};

/// Each width leaves the fewest multiprocessors idle for some published tower.
constexpr Tiling kTilings[] = {
    kTiling<2, 192, Ending::kFloats>,    kTiling<2, 160, Ending::kFloats>,
    kTiling<2, 144, Ending::kFloats>,    kTiling<2, 128, Ending::kFloats>,
    kTiling<1, 128, Ending::kFloats>,    kTiling<2, 192, Ending::kPlain>,
    kTiling<2, 160, Ending::kPlain>,     kTiling<2, 128, Ending::kPlain>,
    kTiling<1, 128, Ending::kPlain>,     kTiling<2, 192, Ending::kActivated>,
    kTiling<2, 160, Ending::kActivated>, kTiling<2, 128, Ending::kActivated>,
    kTiling<1, 128, Ending::kActivated>, kTiling<2, 192, Ending::kGated>,
    kTiling<2, 128, Ending::kGated>,     kTiling<1, 128, Ending::kGated>};

/// One way to cover y with tiles.
struct Cover {
  const Tiling* tiling;
  int column_tiles;
  int cluster_tiles;

  Cover(const Tiling& of, const Matrix& y, bool is_gated)
      : tiling(&of),
        column_tiles(static_cast<int>(blocks_for(y.columns, of.columns / (is_gated ? 2 : 1)))),
        cluster_tiles(column_tiles * static_cast<int>(blocks_for(y.rows, kCluster * of.rows))) {}

  /// In proportion to the time of the busiest cluster. The weights of a tile's area and of its
  /// loads were measured on an H100.
  int64_t cost(int clusters) const {
    const int loads = tiling->rows + tiling->columns / kCluster;
    return int64_t{blocks_for(cluster_tiles, clusters)} *
           (tiling->rows * tiling->columns + 48 * loads);
  }
};

Cover cheapest_cover(const Epilogue& epilogue, const Matrix& y, int clusters) {
  std::optional<Cover> best;
  for (const Tiling& tiling : kTilings) {
    if (tiling.ending != ending_of(epilogue, y)) continue;
    const Cover cover(tiling, y, epilogue.is_gated);
    if (!best || cover.cost(clusters) < best->cost(clusters)) best = cover;
  }
  return *best;
}

}  // namespace

bool fuses(Activation activation, bool is_gated, bool has_residual, bool is_bf16) {
  if (activation == Activation::kNone) return !is_gated && !(has_residual && is_bf16);
  return sigmoid_of(activation).a != 0 && is_bf16 && !has_residual;
}

void multiply(Matrix x, Matrix weight, const Epilogue& e, Matrix y, cudaStream_t stream) {
  if (e.residual.data != nullptr && e.residual.data != y.data) copy(e.residual, y, stream);
  const int most_clusters = multiprocessors() / kCluster;
  const Cover cover = cheapest_cover(e, y, most_clusters);
  const Tiling& tiling = *cover.tiling;
  const auto floats = [](const Matrix& bias) { return static_cast<const float*>(bias.data); };
  const Gemm gemm{tensor_map_of(x, {kDepthBytes, tiling.rows}),
                  tensor_map_of(weight, {kDepthBytes, tiling.columns / 2}),
                  tensor_map_of(y, kSlab),
                  {floats(e.bias), floats(e.is_gated ? e.factor_bias : e.bias)},
                  sigmoid_of(e.activation),
                  static_cast<int>(weight.rows) / (e.is_gated ? 2 : 1),
                  static_cast<int>(blocks_for(x.columns, kDepth)),
                  cover.column_tiles,
                  cover.cluster_tiles,
                  e.residual.data != nullptr};
  const int clusters = std::min(cover.cluster_tiles, most_clusters);
  launch(tiling.kernel, Grid(clusters * kCluster, kCluster), kGemmThreads, tiling.shared_bytes,
         stream, gemm);
}

}  // namespace percepta::backends::cuda::hopper
