// The instructions of sm_80 that CUDA C++ has no words for, and launching.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "backends/cuda/grid.h"

namespace percepta::backends::cuda {

/// A failure is left for cudaGetLastError. A kernel that was compiled for compute capability 9.0 or
/// later may start while the one before it ends, so each must call follow_earlier_kernels.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Grid grid, dim3 threads, int shared_bytes,
            cudaStream_t stream, Arguments... arguments) {
  if (shared_bytes > 0)
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{grid.blocks, threads, static_cast<size_t>(shared_bytes), stream,
                            attributes};
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes[config.numAttrs].id = id;
    return attributes[config.numAttrs++].val;
  };
  // The GPU's own capability would not do: it may be running older PTX, which does not wait.
  cudaFuncAttributes compiled{};
  cudaFuncGetAttributes(&compiled, kernel);
  if (compiled.ptxVersion >= 90) {
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
  }
  if (grid.cluster > 1) add(cudaLaunchAttributeClusterDimension).clusterDim = {grid.cluster, 1, 1};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

/// Waits until the earlier kernels' results can be read, and lets the next kernel start.
__device__ inline void follow_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ inline void* shared_memory() {
  extern __shared__ __align__(1024) uint4 memory[];
  return memory;
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Starts to copy 16 bytes into shared memory, or to zero them.
__device__ inline void begin_copy(void* to, const void* from, bool is_wanted) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(is_wanted ? 16 : 0)
               : "memory");
}

__device__ inline void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Makes a group, which may be empty, of the copies begun since the last.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all but the latest kPending groups.
template <int kPending>
__device__ inline void await_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

/// Four 8 x 8 matrices of bf16. Lanes 8 i to 8 i + 7 give the rows of the i-th.
__device__ inline void load_matrices(uint32_t (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ inline void load_matrices_transposed(uint32_t (&to)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}

/// Adds a (16 x 16) times b (16 x 8). A lane has the sums of row lane / 4 and of 8 rows further on,
/// each in column 2 (lane % 4) and the next.
__device__ inline void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                    uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// Two bf16 in one word.
__device__ inline uint32_t packed(float low, float high) {
  uint32_t word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

__device__ inline float quick_power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace percepta::backends::cuda
