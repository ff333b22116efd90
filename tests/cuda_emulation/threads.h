// Runs a kernel's threads as fibers, one cluster of blocks at a time.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

namespace percepta::cuda_emulation {

inline constexpr int kWarpSize = 32;
inline constexpr int kMostInCluster = 2;
/// Those of sm_86, which has the least among the GPUs supported, and of sm_90.
inline constexpr std::array kMostSharedBytes{101376, 232448};

/// A cp.async that has been issued, and not yet waited for.
struct AsyncCopy {
  void* to;
  const void* from;
  int bytes;
  int group;
};

/// Work that is put off until its thread waits for it, so that a missing wait shows.
using Deferred = std::vector<std::function<void()>>;

struct Thread {
  uint3 index{};
  int lane = 0;
  std::vector<AsyncCopy> copies;
  int committed_groups = 0;
  std::deque<Deferred> products{1};  ///< wgmma's groups. The last is not committed yet.
  Deferred stores;                   ///< TMA's.
};

struct Launch {
  dim3 blocks;
  dim3 threads;
  int shared_bytes = 0;
  std::function<void()> kernel;
  unsigned cluster = 1;
};

/// What the running kernel sees.
struct Running {
  Thread* thread = nullptr;
  uint3 block_index{};
  dim3 block_size;
  dim3 grid_size;
  std::byte* shared_memory = nullptr;
  int shared_bytes = 0;
  bool follows_earlier_kernels = false;  ///< Whether a thread of the launch has said so.
};
extern Running running;

/// For what a GPU would get wrong in silence, or hang on. It ends the test.
[[noreturn]] void report_fault(const char* what);

/// Puts a launch on a stream. A failure is left for cudaGetLastError.
void enqueue(cudaStream_t stream, Launch launch);
/// The caller keeps the host's threads apart.
void run(const Launch& launch);

void synchronize_block();
void synchronize_cluster();
/// At a barrier that opens for so many threads.
void arrive_at_named_barrier(int name, int threads, bool waits);
/// Lets the other threads run until the condition holds.
void await(const std::function<bool()>& holds);
/// What lies at the same place in the shared memory of a block of the cluster.
void* twin_of(const void* shared, int block);

enum class WarpInstruction {
  kSynchronize,
  kShuffle,
  kVote,
  kLoadMatrices,
  kLoadTransposed,
  kStoreMatrices,
  kMultiplyAdd
};
struct LaneOperands {
  WarpInstruction instruction{};
  std::array<uint32_t, 6> words{};
};
/// Waits for the whole warp, and returns what each of its lanes gave.
const LaneOperands* exchange(const LaneOperands& own);

}  // namespace percepta::cuda_emulation
