// The instructions of sm_90a that CUDA C++ has no words for: mbarriers, the tensor memory
// accelerator (TMA) and the warpgroups' matrix products (wgmma).
#pragma once

#include <cuda.h>

#include "backends/cuda/instructions.cuh"

namespace percepta::backends::cuda::hopper {

/// An mbarrier in shared memory. A phase ends when all its arrivals and expected bytes have come.
class Barrier {
 public:
  __device__ void initialise(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  /// Arrives at this barrier's twin in a block of the cluster.
  __device__ void arrive_in(int block) {
    asm volatile(
        "{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(shared_address(this)),
        "r"(block)
        : "memory");
  }

  __device__ void arrive_expecting(int bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes)
        : "memory");
  }

  /// Waits for the end of the phase of that parity. A new barrier has just ended an odd one.
  __device__ void await(int parity) {
    asm volatile(
        "{ .reg .pred has_ended; again:"
        "mbarrier.try_wait.parity.shared::cta.b64 has_ended, [%0], %1;"
        "@!has_ended bra again; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }

 private:
  uint64_t state_;
};

/// Makes the barriers that were initialised visible to all the threads of the cluster, and to TMA.
__device__ inline void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __syncthreads();
  asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::
                   : "memory");
}

/// Named barriers, at each of which one warpgroup waits for another.
__device__ inline void await_turn(int name) {
  asm volatile("bar.sync %0, 256;" ::"r"(name) : "memory");
}
__device__ inline void give_turn(int name) {
  asm volatile("bar.arrive %0, 256;" ::"r"(name) : "memory");
}

/// True in one lane of the warp, and always in the same.
__device__ inline bool is_elected() {
  uint32_t result;
  asm volatile("{ .reg .pred is_it; elect.sync _|is_it, 0xFFFFFFFF; selp.b32 %0, 1, 0, is_it; }"
               : "=r"(result));
  return result != 0;
}

template <int kRegisters>
__device__ inline void lower_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
__device__ inline void raise_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

__device__ inline void prefetch(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

/// A box's place in a tensor map, which always has three dimensions.
struct Corner {
  int column;
  int head;
  int row;
};

/// Starts to copy a box into shared memory. Its bytes count towards `barrier`.
__device__ inline void load_box(void* to, const CUtensorMap& map, Corner at, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3, %4}], [%5];" ::"r"(shared_address(to)),
      "l"(&map), "r"(at.column), "r"(at.head), "r"(at.row), "r"(shared_address(&barrier))
      : "memory");
}

/// The same, into both blocks of a cluster of two.
__device__ inline void multicast_box(void* to, const CUtensorMap& map, Corner at,
                                     Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(shared_address(to)),
      "l"(&map), "r"(at.column), "r"(at.head), "r"(at.row), "r"(shared_address(&barrier)),
      "h"(uint16_t{3})
      : "memory");
}

/// Makes this thread's writes to shared memory visible to TMA.
__device__ inline void fence_for_tma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Starts to copy a box out of shared memory, or to add it to the tensor, as a group of its own.
__device__ inline void store_box(const CUtensorMap& map, Corner at, const void* from, bool adds) {
  if (adds) {
    asm volatile(
        "cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group [%0, {%1, %2, %3}], "
        "[%4];" ::"l"(&map),
        "r"(at.column), "r"(at.head), "r"(at.row), "r"(shared_address(from))
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(
            &map),
        "r"(at.column), "r"(at.head), "r"(at.row), "r"(shared_address(from))
        : "memory");
  }
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/// Waits until all but this thread's latest kPending boxes have been read from shared memory.
template <int kPending>
__device__ inline void await_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(kPending) : "memory");
}

/// The reverse of load_matrices.
__device__ inline void store_matrices(void* row, const uint32_t (&from)[4]) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
      "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
      : "memory");
}

/// Comes between a write to registers and a wgmma that uses them.
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the latest kPending groups of products.
template <int kPending>
__device__ inline void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Keeps the compiler from moving a use of these registers across a fence or a wait.
template <int kCount>
__device__ inline void pin(float (&values)[kCount]) {
#pragma unroll
  for (float& value : values) asm volatile("" : "+f"(value)::"memory");
}

// Inline assembly has no arrays, so each width of wgmma spells out its registers.
// clang-format off
#define PERCEPTA_NAMES_64 \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15," \
  "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define PERCEPTA_NAMES_72 PERCEPTA_NAMES_64 ",%32,%33,%34,%35"
#define PERCEPTA_NAMES_80 PERCEPTA_NAMES_72 ",%36,%37,%38,%39"
#define PERCEPTA_NAMES_96 PERCEPTA_NAMES_80 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define PERCEPTA_NAMES_128 PERCEPTA_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define PERCEPTA_NAMES_144 PERCEPTA_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define PERCEPTA_NAMES_160 PERCEPTA_NAMES_144 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define PERCEPTA_NAMES_192 PERCEPTA_NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define PERCEPTA_FOUR(i) "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3])
#define PERCEPTA_EIGHT(i) PERCEPTA_FOUR(i), PERCEPTA_FOUR((i) + 4)
#define PERCEPTA_SUMS_64 PERCEPTA_EIGHT(0), PERCEPTA_EIGHT(8), PERCEPTA_EIGHT(16), PERCEPTA_EIGHT(24)
#define PERCEPTA_SUMS_72 PERCEPTA_SUMS_64, PERCEPTA_FOUR(32)
#define PERCEPTA_SUMS_80 PERCEPTA_SUMS_72, PERCEPTA_FOUR(36)
#define PERCEPTA_SUMS_96 PERCEPTA_SUMS_80, PERCEPTA_EIGHT(40)
#define PERCEPTA_SUMS_128 PERCEPTA_SUMS_96, PERCEPTA_EIGHT(48), PERCEPTA_EIGHT(56)
#define PERCEPTA_SUMS_144 PERCEPTA_SUMS_128, PERCEPTA_EIGHT(64)
#define PERCEPTA_SUMS_160 PERCEPTA_SUMS_144, PERCEPTA_EIGHT(72)
#define PERCEPTA_SUMS_192 PERCEPTA_SUMS_160, PERCEPTA_EIGHT(80), PERCEPTA_EIGHT(88)

/// Each `multiply_add` starts to add a (64 x 16) times b (16 x n) to the sums or, unless kKeeps, to
/// replace them. A warp has 16 of the rows, and its lanes hold each 8 columns as they do for mma.
/// In the first form, both operands are descriptors of rows along the depth. In the second, a is as
/// for mma, and b's rows run across the depth. The five numbers are of the operands after the sums.
#define PERCEPTA_WGMMA(n, i0, i1, i2, i3, i4) \
  template <bool kKeeps = true> \
  __device__ inline void multiply_add(float (&sums)[(n) / 2], uint64_t a, uint64_t b) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" PERCEPTA_NAMES_##n \
                 "}, %" #i0 ", %" #i1 ", %" #i2 ", 1, 1, 0, 0;" \
                 : PERCEPTA_SUMS_##n : "l"(a), "l"(b), "n"(int{kKeeps})); \
  } \
  __device__ inline void multiply_add(float (&sums)[(n) / 2], const uint32_t (&a)[4], uint64_t b) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.bf16.bf16 {" PERCEPTA_NAMES_##n \
                 "}, {%" #i0 ", %" #i1 ", %" #i2 ", %" #i3 "}, %" #i4 ", 1, 1, 1, 1;" \
                 : PERCEPTA_SUMS_##n : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)); \
  }
// clang-format on

PERCEPTA_WGMMA(64, 32, 33, 34, 35, 36)
PERCEPTA_WGMMA(72, 36, 37, 38, 39, 40)
PERCEPTA_WGMMA(80, 40, 41, 42, 43, 44)
PERCEPTA_WGMMA(96, 48, 49, 50, 51, 52)
PERCEPTA_WGMMA(128, 64, 65, 66, 67, 68)
PERCEPTA_WGMMA(144, 72, 73, 74, 75, 76)
PERCEPTA_WGMMA(160, 80, 81, 82, 83, 84)
PERCEPTA_WGMMA(192, 96, 97, 98, 99, 100)

}  // namespace percepta::backends::cuda::hopper
