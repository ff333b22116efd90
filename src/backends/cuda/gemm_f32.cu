// A GEMM kernel in true f32. Each sum runs along the depth in order, so that its bits depend on no
// other row. cuBLASLt's order changes with the number of rows.
#include "backends/cuda/epilogue.cuh"

namespace percepta::backends::cuda {
namespace {

// A block multiplies kRows rows of x by kColumns rows of the weight, a K block of kDepth at a time.
// A thread has 8 of the former, and a quad in each half of the latter. If it is gated, the second
// half gives the factors of the first.
constexpr int kRows = 64;
constexpr int kColumns = 128;
constexpr int kHalf = kColumns / 2;
constexpr int kDepth = 16;
constexpr int kThreads = 4 * kWarp;
constexpr int kAcross = kHalf / 4;  // Threads.
constexpr int kDown = kThreads / kAcross;
constexpr int kStages = 3;

/// x's rows, and then the weight's. With the spare quad, eight rows lie in different banks.
using Stage = Quad[kRows + kColumns][kDepth / 4 + 1];

struct FloatGemm {
  Matrix x;
  Matrix weight;
  Epilogue epilogue;
  Matrix y;
  int column_tiles;
};

class FloatBlock {
 public:
  __device__ explicit FloatBlock(const FloatGemm& gemm)
      : g_(gemm),
        first_row_(int64_t{blockIdx.x / gemm.column_tiles} * kRows),
        first_output_(static_cast<int>(blockIdx.x % gemm.column_tiles) *
                      (gemm.epilogue.is_gated ? kHalf : kColumns)) {}

  __device__ void run() {
    find_sources();
    for_fetched_blocks<kStages>((g_.x.columns + kDepth - 1) / kDepth,
                                [&](int k_block) { fetch(k_block); },
                                [&](int k_block) { accumulate(stage_of(k_block)); });
    write();
  }

 private:
  static constexpr int kRowsAtOnce = kThreads / 4;  // Are fetched.
  static constexpr int kSources = (kRows + kColumns) / kRowsAtOnce;

  __device__ static int thread() { return static_cast<int>(threadIdx.x); }
  __device__ static int down() { return thread() / kAcross; }
  __device__ static int across() { return thread() % kAcross; }
  __device__ static Stage& stage_of(int k_block) {
    return static_cast<Stage*>(shared_memory())[k_block % kStages];
  }

  /// A row past the end repeats the last one, and its sums are dropped. The weight's rows are so
  /// ordered in a stage that neighbouring threads read neighbours.
  __device__ void find_sources() {
    const int outputs = static_cast<int>(g_.weight.rows) / (g_.epilogue.is_gated ? 2 : 1);
#pragma unroll
    for (int i = 0; i < kSources; ++i) {
      const int r = thread() / 4 + i * kRowsAtOnce;
      if (i < kRows / kRowsAtOnce) {
        sources_[i] = min(int64_t{r}, g_.x.rows - 1 - first_row_) * g_.x.stride;
        continue;
      }
      const int half = (r - kRows) / kHalf;
      const int output = first_output_ + r % kAcross * 4 + r / kAcross % 4;
      const int row = g_.epilogue.is_gated ? min(output, outputs - 1) + half * outputs
                                           : min(output + half * kHalf, outputs - 1);
      sources_[i] = row * g_.weight.stride;
    }
  }

  /// Past the depth it gives zeros.
  __device__ void fetch(int k_block) const {
    const int column = k_block * kDepth + thread() % 4 * 4;
    const bool is_inside = column < g_.x.columns;
#pragma unroll
    for (int i = 0; i < kSources; ++i) {
      const auto* const first = reinterpret_cast<const float*>(
          i < kRows / kRowsAtOnce ? address(g_.x, first_row_, 0) : g_.weight.data);
      begin_copy(&stage_of(k_block)[thread() / 4 + i * kRowsAtOnce][thread() % 4],
                 first + (sources_[i] + (is_inside ? column : 0)), is_inside);
    }
    commit_copies();
  }

  __device__ void accumulate(const Stage& stage) {
#pragma unroll
    for (int quad = 0; quad < kDepth / 4; ++quad) {
      Quad x[8];
#pragma unroll
      for (int m = 0; m < 8; ++m) x[m] = stage[down() + m * kDown][quad];
#pragma unroll
      for (int n = 0; n < 8; ++n) {
        const Quad weight = stage[kRows + across() + n * kAcross][quad];
#pragma unroll
        for (int i = 0; i < 4 * 8; ++i) {
          float& sum = sums_[i % 8][n / 4].values[n % 4];
          sum = fmaf(x[i % 8][i / 8], weight[i / 8], sum);
        }
      }
    }
  }

  /// The sums move up one place for each row, since unrolling the epilogue would make it huge.
  __device__ void write() {
    const int column = first_output_ + across() * 4;
#pragma unroll 1
    for (int64_t row = first_row_ + down(); row < min(first_row_ + kRows, g_.y.rows);
         row += kDown) {
      if (column < g_.y.columns)
        store_finished(sums_[0][0], sums_[0][1], g_.epilogue, g_.y, row, column);
      if (!g_.epilogue.is_gated && column + kHalf < g_.y.columns)
        store_finished(sums_[0][1], {}, g_.epilogue, g_.y, row, column + kHalf);
#pragma unroll
      for (int i = 0; i < 2 * 7; ++i) sums_[i / 2][i % 2] = sums_[i / 2 + 1][i % 2];
    }
  }

  const FloatGemm& g_;
  int64_t first_row_;
  int first_output_;
  /// The rows that this thread fetches from, in floats after the tile's first of x or the weight's.
  uint32_t sources_[kSources] = {};
  Quad sums_[8][2] = {};
};

__global__ void __launch_bounds__(kThreads, 3)
    float_gemm_kernel(const __grid_constant__ FloatGemm gemm) {
  follow_earlier_kernels();
  FloatBlock(gemm).run();
}

}  // namespace

void multiply_floats(Matrix x, Matrix weight, const Epilogue& epilogue, Matrix y,
                     cudaStream_t stream) {
  const unsigned column_tiles = blocks_for(y.columns, epilogue.is_gated ? kHalf : kColumns);
  launch(float_gemm_kernel, blocks_for(y.rows, kRows) * column_tiles, kThreads,
         kStages * sizeof(Stage), stream,
         FloatGemm{x, weight, epilogue, y, static_cast<int>(column_tiles)});
}

}  // namespace percepta::backends::cuda
