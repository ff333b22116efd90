// Takes the place of the back end's file of this name, so that a host compiler builds the kernels
// unchanged. The fragments' layouts are those of the PTX ISA.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backends/cuda/grid.h"
#include "base/numbers.h"
#include "threads.h"

#undef __device__
#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
#define threadIdx (::percepta::cuda_emulation::running.thread->index)
#define blockIdx (::percepta::cuda_emulation::running.block_index)
#define blockDim (::percepta::cuda_emulation::running.block_size)
#define gridDim (::percepta::cuda_emulation::running.grid_size)

namespace percepta::backends::cuda {

namespace emulation = cuda_emulation;
using std::max;
using std::min;

inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
inline void __syncthreads() { emulation::synchronize_block(); }
inline void __syncwarp() { emulation::exchange({emulation::WarpInstruction::kSynchronize}); }

template <class Value>
Value __shfl_sync(unsigned /*mask*/, Value value, int lane) {
  const auto* lanes =
      emulation::exchange({emulation::WarpInstruction::kShuffle, {std::bit_cast<uint32_t>(value)}});
  return std::bit_cast<Value>(lanes[lane % emulation::kWarpSize].words[0]);
}

inline bool __any_sync(unsigned /*mask*/, bool holds) {
  const auto* lanes = emulation::exchange({emulation::WarpInstruction::kVote, {holds ? 1U : 0U}});
  return std::any_of(lanes, lanes + emulation::kWarpSize,
                     [](const emulation::LaneOperands& lane) { return lane.words[0] != 0; });
}

inline float __shfl_xor_sync(unsigned mask, float value, int distance) {
  return __shfl_sync(mask, value, emulation::running.thread->lane ^ distance);
}

template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, dim3 threads, int shared_bytes,
            cudaStream_t stream, Arguments... arguments) {
  emulation::enqueue(
      stream, {grid.blocks, threads, shared_bytes, [=] { kernel(arguments...); }, grid.cluster});
}

inline void follow_earlier_kernels() { emulation::running.follows_earlier_kernels = true; }

inline void* shared_memory() { return emulation::running.shared_memory; }

inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(static_cast<const std::byte*>(pointer) -
                               emulation::running.shared_memory);
}

/// Of an access to 16 bytes.
inline void require_shared(const void* pointer) {
  const auto offset = static_cast<const std::byte*>(pointer) - emulation::running.shared_memory;
  if (offset < 0 || offset + 16 > emulation::running.shared_bytes || offset % 16 != 0)
    emulation::report_fault("an address is misaligned, or outside the shared memory");
}

/// The target holds NaN until this thread waits, so that a reader who is early shows.
inline void begin_copy(void* to, const void* from, bool is_wanted) {
  require_shared(to);
  if (reinterpret_cast<uintptr_t>(from) % 16 != 0)
    emulation::report_fault("the source of a cp.async is misaligned");
  std::memset(to, 0xFF, 16);
  emulation::Thread& thread = *emulation::running.thread;
  thread.copies.push_back({to, from, is_wanted ? 16 : 0, thread.committed_groups});
}

inline void commit_copies() { ++emulation::running.thread->committed_groups; }

template <int kPending>
void await_groups() {
  emulation::Thread& thread = *emulation::running.thread;
  std::erase_if(thread.copies, [&](const emulation::AsyncCopy& copy) {
    if (copy.group >= thread.committed_groups - kPending) return false;
    std::memset(copy.to, 0, 16);
    std::memcpy(copy.to, copy.from, copy.bytes);
    return true;
  });
}

inline void await_copies() {
  commit_copies();
  await_groups<0>();
}

/// ldmatrix: a lane gets the elements (lane / 4, 2 (lane % 4)) and the next of each matrix, or of
/// its transpose.
inline void load_fragments(uint32_t (&to)[4], const void* row, bool transposes) {
  using enum emulation::WarpInstruction;
  require_shared(row);
  emulation::LaneOperands own{transposes ? kLoadTransposed : kLoadMatrices};
  std::memcpy(own.words.data(), row, 16);
  const auto* rows = emulation::exchange(own);
  const int group = emulation::running.thread->lane / 4;
  const int pair = emulation::running.thread->lane % 4;
  for (int matrix = 0; matrix < 4; ++matrix, rows += 8) {
    const auto in_column = [&](int r) {
      return rows[r].words[group / 2] >> group % 2 * 16 & 0xFFFF;
    };
    to[matrix] =
        transposes ? in_column(2 * pair) | in_column(2 * pair + 1) << 16 : rows[group].words[pair];
  }
}

inline void load_matrices(uint32_t (&to)[4], const void* row) { load_fragments(to, row, false); }
inline void load_matrices_transposed(uint32_t (&to)[4], const void* row) {
  load_fragments(to, row, true);
}

/// mma.m16n8k16. With g = lane / 4 and t = lane % 4, a lane's four words of A hold the columns 2 t
/// and 2 t + 1 of the rows g and g + 8, and then the same 8 columns further on. Its two words of B
/// hold the rows 2 t and 2 t + 1 of column g, and then the same 8 rows further on.
inline void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  const auto* lanes = emulation::exchange(
      {emulation::WarpInstruction::kMultiplyAdd, {a[0], a[1], a[2], a[3], b0, b1}});
  const int lane = emulation::running.thread->lane;
  const auto low = [](uint32_t word) { return __uint_as_float(word << 16); };
  const auto high = [](uint32_t word) { return __uint_as_float(word & 0xFFFF0000); };
  for (int i = 0; i < 4; ++i) {
    const int column = lane % 4 * 2 + i % 2;
    for (int pair = 0; pair < 8; ++pair) {
      const uint32_t left = lanes[lane / 4 * 4 + pair % 4].words[i / 2 + pair / 4 * 2];
      const uint32_t right = lanes[column * 4 + pair % 4].words[4 + pair / 4];
      sums[i] += low(left) * low(right) + high(left) * high(right);
    }
  }
}

inline uint32_t packed(float low, float high) {
  return static_cast<uint32_t>(to_bf16(low)) | static_cast<uint32_t>(to_bf16(high)) << 16;
}

/// Subnormal results are flushed to zero.
inline float quick_power_of_two(float x) { return x < -126 ? 0 : std::exp2(x); }
inline float quick_reciprocal(float x) { return 1 / x; }

}  // namespace percepta::backends::cuda
