// Runs a kernel's threads as fibers, one block at a time.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

namespace percepta::cuda_emulation {

inline constexpr int kWarpSize = 32;
/// That of sm_86, which has the least among the GPUs supported.
inline constexpr int kMaxSharedBytes = 101376;

/// A cp.async that has been issued, and not yet waited for.
struct AsyncCopy {
  void* to;
  const void* from;
  int bytes;
  int group;
};

struct Thread {
  uint3 index{};
  int lane = 0;
  std::vector<AsyncCopy> copies;
  int committed_groups = 0;
};

struct Launch {
  dim3 blocks;
  dim3 threads;
  int shared_bytes = 0;
  std::function<void()> kernel;
};

/// What the running kernel sees.
struct Running {
  Thread* thread = nullptr;
  uint3 block_index{};
  dim3 block_size;
  std::byte* shared_memory = nullptr;
  int shared_bytes = 0;
};
extern Running running;

/// For what a GPU would get wrong in silence, or hang on. It ends the test.
[[noreturn]] void report_fault(const char* what);

/// Puts a launch on a stream. A failure is left for cudaGetLastError.
void enqueue(cudaStream_t stream, Launch launch);
/// The caller keeps the host's threads apart.
void run(const Launch& launch);

void synchronize_block();

enum class WarpInstruction { kSynchronize, kShuffle, kLoadMatrices, kLoadTransposed, kMultiplyAdd };
struct LaneOperands {
  WarpInstruction instruction{};
  std::array<uint32_t, 6> words{};
};
/// Waits for the whole warp, and returns what each of its lanes gave.
const LaneOperands* exchange(const LaneOperands& own);

}  // namespace percepta::cuda_emulation
