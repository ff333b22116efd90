// Takes the place of the back end's file of this name. Whatever the GPU does in the background is
// done here as late as the waits allow.
#pragma once

#include "backends/cuda/instructions.cuh"
#include "tma.h"

namespace percepta::backends::cuda::hopper {

struct Barrier : emulation::MemoryBarrier {
  void initialise(int count) {
    arrivals = pending = static_cast<int16_t>(count);
    bytes = 0;
    parity = 0;
  }
  Barrier& in(int block) { return *static_cast<Barrier*>(emulation::twin_of(this, block)); }
  void arrive_in(int block) { in(block).arrive(); }
  void arrive_expecting(int count) {
    bytes += count;
    arrive();
  }
};

inline void publish_barriers() { emulation::synchronize_cluster(); }
inline void await_turn(int name) { emulation::arrive_at_named_barrier(name, 256, true); }
inline void give_turn(int name) { emulation::arrive_at_named_barrier(name, 256, false); }
inline bool is_elected() { return emulation::running.thread->lane == 0; }

// These change nothing that emulation sees.
template <int kRegisters>
void lower_registers() {}
template <int kRegisters>
void raise_registers() {}
inline void prefetch(const CUtensorMap& /*map*/) {}
inline void fence_for_tma() {}
inline void begin_products() {}
template <int kCount>
void pin(float (& /*values*/)[kCount]) {}

struct Corner {
  int column;
  int head;
  int row;
};

inline void load_box(void* to, const CUtensorMap& map, Corner at, Barrier& barrier) {
  emulation::begin_load(to, map, {at.column, at.head, at.row}, barrier);
}

inline void multicast_box(void* to, const CUtensorMap& map, Corner at, Barrier& barrier) {
  for (const int block : {0, 1})
    load_box(emulation::twin_of(to, block), map, at, barrier.in(block));
}

inline void store_box(const CUtensorMap& map, Corner at, const void* from, bool adds) {
  emulation::running.thread->stores.emplace_back(
      [=, &map] { emulation::store(map, {at.column, at.head, at.row}, from, adds); });
}

template <int kPending>
void await_stores() {
  for (auto& stores = emulation::running.thread->stores; stores.size() > kPending;) {
    stores.front()();
    stores.erase(stores.begin());
  }
}

/// stmatrix: lane 8 i + r names the r-th row of the i-th matrix, which four lanes hold.
inline void store_matrices(void* row, const uint32_t (&from)[4]) {
  require_shared(row);
  const auto* lanes = emulation::exchange(
      {emulation::WarpInstruction::kStoreMatrices, {from[0], from[1], from[2], from[3]}});
  const int lane = emulation::running.thread->lane;
  for (int pair = 0; pair < 4; ++pair)
    static_cast<uint32_t*>(row)[pair] = lanes[lane % 8 * 4 + pair].words[lane / 8];
}

inline void commit_products() { emulation::running.thread->products.emplace_back(); }

template <int kPending>
void await_products() {
  for (auto& groups = emulation::running.thread->products; groups.size() > kPending + 1;) {
    for (const auto& product : groups.front()) product();
    groups.pop_front();
  }
  __syncwarp();
}

/// A swizzled bf16 operand in shared memory, by the PTX ISA's canonical layouts.
class Operand {
 public:
  explicit Operand(uint64_t descriptor)
      : first_((descriptor & 0x3FFF) * 16),
        box_bytes_((descriptor >> 16 & 0x3FFF) * 16),
        eight_rows_bytes_((descriptor >> 32 & 0x3FFF) * 16),
        span_bits_(descriptor >> 62 == 1 ? 7 : 6) {}

  /// Two neighbours in a row of shared memory.
  uint32_t pair(uint32_t row, uint32_t column) const {
    const uint32_t span = 1U << span_bits_;
    const uint32_t address = first_ + row / 8 * eight_rows_bytes_ + row % 8 * span +
                             (2 * column >> span_bits_) * box_bytes_ + (2 * column & (span - 1));
    const uint32_t place =
        span == 128 ? emulation::swizzle(address, 128) : emulation::swizzle(address, 64);
    return *reinterpret_cast<const uint32_t*>(emulation::running.shared_memory + place);
  }

 private:
  uint32_t first_;
  uint32_t box_bytes_;
  uint32_t eight_rows_bytes_;
  uint32_t span_bits_;
};

inline float half_of(uint32_t pair, int which) {
  return __uint_as_float(which == 0 ? pair << 16 : pair & 0xFFFF0000);
}

/// Of the 64 rows of a wgmma, the first of this lane's two.
inline int own_row() { return threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4; }
inline int own_column(int sum) { return sum / 4 * 8 + threadIdx.x % 4 * 2 + sum % 2; }

template <bool kKeeps = true, int kSums>
void multiply_add(float (&sums)[kSums], uint64_t a, uint64_t b) {
  emulation::running.thread->products.back().emplace_back([&sums, a = Operand(a), b = Operand(b)] {
    if (!kKeeps) std::ranges::fill(sums, 0);
    for (int depth = 0; depth < 16; depth += 2) {
      const uint32_t lefts[] = {a.pair(own_row(), depth), a.pair(own_row() + 8, depth)};
      for (int i = 0; i < kSums; ++i) {
        const uint32_t left = lefts[i / 2 % 2];
        const uint32_t right = b.pair(own_column(i), depth);
        sums[i] += half_of(left, 0) * half_of(right, 0) + half_of(left, 1) * half_of(right, 1);
      }
    }
  });
}

template <int kSums>
void multiply_add(float (&sums)[kSums], const uint32_t (&a)[4], uint64_t b) {
  emulation::running.thread->products.back().emplace_back([&sums, &a, b = Operand(b)] {
    const auto* lanes =
        emulation::exchange({emulation::WarpInstruction::kMultiplyAdd, {a[0], a[1], a[2], a[3]}});
    lanes += emulation::running.thread->lane / 4 * 4;
    for (int depth = 0; depth < 16; ++depth) {
      for (int i = 0; i < kSums; i += 2) {
        const float left =
            half_of(lanes[depth % 8 / 2].words[i / 2 % 2 + depth / 8 * 2], depth % 2);
        const uint32_t right = b.pair(depth, own_column(i));
        sums[i] += left * half_of(right, 0);
        sums[i + 1] += left * half_of(right, 1);
      }
    }
  });
}

}  // namespace percepta::backends::cuda::hopper
