// What Hopper's kernels share. In each, one thread of the first warpgroup has TMA fill rings of
// stages in shared memory, from which the other warpgroups multiply.
#pragma once

#include "backends/cuda/access.cuh"
#include "backends/cuda/hopper/instructions.cuh"
#include "backends/cuda/hopper/tensor_map.h"

namespace percepta::backends::cuda::hopper {

constexpr int kGroupWarps = 4;
constexpr int kGroupThreads = kGroupWarps * kWarp;
constexpr int kGroupRows = 64;  // Of one wgmma.
constexpr int kMostSharedBytes = 227 << 10;

__device__ inline int lane() { return static_cast<int>(threadIdx.x) % kWarp; }

/// Tells the compiler that the lanes agree on a value, so that it uses its uniform registers.
__device__ inline int uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

__device__ inline int warp() { return uniform(static_cast<int>(threadIdx.x) / kWarp); }

/// Where TMA puts the 16 bytes `chunk` of a row, if its rows are swizzled and of kSpan bytes.
template <int kSpan>
__device__ int swizzled(int row, int chunk) {
  return row * kSpan + (chunk ^ (row * kSpan / 128 % (kSpan / 16))) * 16;
}

/// wgmma's descriptor of such rows. A transposed operand that is wider than a row goes on in the
/// next box, after `box_bytes`.
template <int kSpan>
__device__ uint64_t descriptor_of(const void* first, int box_bytes = 16) {
  constexpr uint64_t kHigh = 8 * kSpan / 16 | (kSpan == 128 ? 1U : 2U) << 30U;
  return kHigh << 32U | (shared_address(first) % (1U << 18U) / 16 | box_bytes / 16 << 16);
}

/// A descriptor of what lies `bytes` further on. No carry leaves the lower word.
__device__ inline uint64_t moved(uint64_t descriptor, int bytes) {
  return descriptor >> 32U << 32U | (static_cast<uint32_t>(descriptor) + bytes / 16);
}

/// A place in a ring, with the parity of its lap.
template <int kStages>
struct Cursor {
  int stage = 0;
  int parity = 0;

  __device__ void advance() {
    if (++stage < kStages) return;
    stage = 0;
    parity ^= 1;
  }

  __device__ void skip(int stages) {
    parity ^= (stage + stages) / kStages % 2;
    stage = (stage + stages) % kStages;
  }
};

/// The barriers of a ring of stages.
template <int kStages>
struct Ring {
  Barrier full[kStages];
  Barrier empty[kStages];

  __device__ void initialise(int reading_warps) {
    for (Barrier& barrier : full) barrier.initialise(1);
    for (Barrier& barrier : empty) barrier.initialise(reading_warps);
  }

  __device__ void await_full(Cursor<kStages> at) { full[at.stage].await(at.parity); }
  __device__ void await_empty(Cursor<kStages> at) { empty[at.stage].await(at.parity ^ 1); }

  /// Waits for the stage's last readers, and returns the barrier that its new bytes count towards.
  __device__ Barrier& claim(Cursor<kStages> at, int bytes) {
    await_empty(at);
    full[at.stage].arrive_expecting(bytes);
    return full[at.stage];
  }

  /// Each warp that has read the stage calls this, and so moves on.
  __device__ void release(Cursor<kStages>& at) {
    if (lane() == 0) empty[at.stage].arrive();
    at.advance();
  }
};

}  // namespace percepta::backends::cuda::hopper
