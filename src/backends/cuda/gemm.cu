// A GEMM kernel on tensor cores, for the epilogues that cuBLASLt lacks: gates and most activations.
#include "backends/cuda/epilogue.cuh"

namespace percepta::backends::cuda {
namespace {

// A block multiplies kTile rows of x by kTile rows of the weight, a K block of kDepth at a time.
// Each of its 2 x 2 warps has kWarpTile of both. If it is gated, the second half of a warp's weight
// rows gives the factors of the first.
constexpr int kTile = 128;
constexpr int kWarpTile = 64;
constexpr int kDepth = 32;
constexpr int kThreads = 4 * kWarp;
constexpr int kStages = 3;  // In 48 kB, so that two blocks fit a multiprocessor of any GPU.
constexpr int kStageValues = 2 * kTile * kDepth;  // x's rows, and then the weight's.
/// So many tiles of x meet each tile of the weight in turn, while L2 holds both.
constexpr int kGroup = 8;

struct Gemm {
  Matrix x;
  Matrix weight;
  Epilogue epilogue;
  Matrix y;
  int tile_outputs;
  int column_tiles;
};

/// Of 16 bytes in a stage. They are swizzled, so that eight rows lie in different banks.
__device__ int place_of(int row, int chunk) { return row * kDepth + (chunk ^ row / 2 % 4) * 8; }

class GemmBlock {
 public:
  __device__ explicit GemmBlock(const Gemm& gemm)
      : g_(gemm),
        first_row_(int64_t{blockIdx.x / kGroup / gemm.column_tiles * kGroup + blockIdx.x % kGroup} *
                   kTile),
        first_output_(static_cast<int>(blockIdx.x / kGroup % gemm.column_tiles) *
                      gemm.tile_outputs) {}

  __device__ void run() {
    if (first_row_ >= g_.y.rows) return;
    find_sources();
    for_fetched_blocks<kStages>((g_.x.columns + kDepth - 1) / kDepth,
                                [&](int k_block) { fetch(k_block); },
                                [&](int k_block) { accumulate(stage_of(k_block)); });
    __syncthreads();
    write();
  }

 private:
  static constexpr int kRowsPerThread = 2 * kTile / (kThreads / 4);

  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static int lane() { return thread() % kWarp; }
  __device__ static int warp() { return thread() / kWarp; }
  __device__ static int own_row(int i) { return thread() / 4 + i * (kThreads / 4); }
  __device__ static uint16_t* stage_of(int k_block) {
    return static_cast<uint16_t*>(shared_memory()) + k_block % kStages * kStageValues;
  }

  /// A row past the end repeats the last one. Its sums are dropped.
  __device__ void find_sources() {
    const int parts = kTile / g_.tile_outputs;
    const int warp_outputs = g_.tile_outputs / 2;
    const int outputs = static_cast<int>(g_.weight.rows) / parts;
#pragma unroll
    for (int i = 0; i < kRowsPerThread / 2; ++i) {
      const int r = own_row(i);
      const int output = first_output_ + r / kWarpTile * warp_outputs + r % warp_outputs;
      const int of_weight = min(output, outputs - 1) + r % kWarpTile / warp_outputs * outputs;
      sources_[i] = address(g_.x, min(first_row_ + r, g_.x.rows - 1), 0);
      sources_[kRowsPerThread / 2 + i] = address(g_.weight, of_weight, 0);
    }
  }

  /// Past the depth it gives zeros.
  __device__ void fetch(int k_block) const {
    const int chunk = thread() % 4;
    const int column = k_block * kDepth + 8 * chunk;
    const bool is_inside = column < g_.x.columns;
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      begin_copy(stage_of(k_block) + place_of(own_row(i), chunk),
                 sources_[i] + (is_inside ? 2 * column : 0), is_inside);
    }
    commit_copies();
  }

  __device__ void accumulate(const uint16_t* stage) {
    const int x_row = warp() / 2 * kWarpTile + lane() % 16;
    const int weight_row = kTile + warp() % 2 * kWarpTile + lane() / 16 * 8 + lane() % 8;
#pragma unroll
    for (int chunk = 0; chunk < kDepth / 8; chunk += 2) {
      uint32_t x[kWarpTile / 16][4];
#pragma unroll
      for (int m = 0; m < kWarpTile / 16; ++m)
        load_matrices(x[m], stage + place_of(x_row + 16 * m, chunk + lane() / 16));
#pragma unroll
      for (int n = 0; n < kWarpTile / 8; n += 2) {
        uint32_t weight[4];
        load_matrices(weight, stage + place_of(weight_row + 8 * n, chunk + lane() / 8 % 2));
#pragma unroll
        for (int m = 0; m < kWarpTile / 16; ++m) {
          multiply_add(sums_[m][n], x[m], weight[0], weight[1]);
          multiply_add(sums_[m][n + 1], x[m], weight[2], weight[3]);
        }
      }
    }
  }

  /// Sixteen rows at a time go through shared memory, so that a lane gets four neighbours.
  __device__ void write() const {
    constexpr int kPitch = kWarpTile + 8;
    float* const slab = static_cast<float*>(shared_memory()) + warp() * 16 * kPitch;
    const auto quad_at = [&](int row, int column) {
      return load_quad({slab, false, 16, kWarpTile, kPitch}, row, column);
    };
    const int outputs = g_.tile_outputs / 2;
#pragma unroll
    for (int m = 0; m < kWarpTile / 16; ++m) {
#pragma unroll
      for (int i = 0; i < kWarpTile / 4; ++i) {
        const float* const pair = &sums_[m][i / 2][i % 2 * 2];
        *reinterpret_cast<float2*>(slab + (lane() / 4 + i % 2 * 8) * kPitch + i / 2 * 8 +
                                   lane() % 4 * 2) = {pair[0], pair[1]};
      }
      __syncwarp();
#pragma unroll 1
      for (int i = 4 * lane(); i < 16 * outputs; i += 4 * kWarp) {
        const int r = i / outputs;
        const int c = i % outputs;
        const int64_t row = first_row_ + warp() / 2 * kWarpTile + 16 * m + r;
        const int column = first_output_ + warp() % 2 * outputs + c;
        if (row >= g_.y.rows || column >= g_.y.columns) continue;
        store_finished(quad_at(r, c), g_.epilogue.is_gated ? quad_at(r, outputs + c) : Quad{},
                       g_.epilogue, g_.y, row, column);
      }
      __syncwarp();
    }
  }

  const Gemm& g_;
  int64_t first_row_;
  int first_output_;
  const char* sources_[kRowsPerThread] = {};  ///< The rows that this thread fetches from.
  float sums_[kWarpTile / 16][kWarpTile / 8][4] = {};
};

__global__ void __launch_bounds__(kThreads) gemm_kernel(const __grid_constant__ Gemm gemm) {
  follow_earlier_kernels();
  GemmBlock(gemm).run();
}

}  // namespace

void multiply(Matrix x, Matrix weight, const Epilogue& epilogue, Matrix y, cudaStream_t stream) {
  const int tile_outputs = epilogue.is_gated ? kTile / 2 : kTile;
  const unsigned column_tiles = blocks_for(y.columns, tile_outputs);
  launch(gemm_kernel, blocks_for(y.rows, kGroup * kTile) * kGroup * column_tiles, kThreads,
         2 * kStages * kStageValues, stream,
         Gemm{x, weight, epilogue, y, tile_outputs, static_cast<int>(column_tiles)});
}

}  // namespace percepta::backends::cuda
