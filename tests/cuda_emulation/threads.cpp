#include "threads.h"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <cstdio>
#include <cstdlib>
#include <span>

namespace percepta::cuda_emulation {
namespace {

using boost::context::fiber;

struct Barrier {
  int expected = 0;
  int arrived = 0;
  unsigned phase = 0;

  void open_if_full() {
    if (arrived < expected) return;
    arrived = 0;
    ++phase;
  }
};

struct Warp {
  Barrier barrier{kWarpSize};
  /// Two sets, since a lane may reach the next instruction while others still read the last.
  std::array<std::array<LaneOperands, kWarpSize>, 2> operands;
};

struct Block {
  uint3 index{};
  std::byte* shared_memory = nullptr;
  std::array<Barrier, 16> barriers;  ///< The first is that of __syncthreads.
};

struct Fiber : Thread {
  Warp* warp = nullptr;
  Block* block = nullptr;
  fiber own;
  fiber scheduler;
};

Fiber& self() { return static_cast<Fiber&>(*running.thread); }

class Cluster {
 public:
  explicit Cluster(const Launch& launch)
      : launch_(launch),
        block_threads_(launch.threads.x * launch.threads.y * launch.threads.z),
        blocks_(launch.cluster),
        fibers_(size_t{block_threads_} * launch.cluster),
        warps_(fibers_.size() / kWarpSize) {}

  /// Each warp runs as far ahead of the others as it can, which exposes a missing barrier.
  void run(uint3 first_block) {
    alignas(1024) static std::byte shared_memory[kMostInCluster][kMostSharedBytes.back()];
    for (unsigned rank = 0; rank < blocks_.size(); ++rank) {
      blocks_[rank] = {{first_block.x + rank, first_block.y, first_block.z}, shared_memory[rank]};
      blocks_[rank].barriers[0] = {static_cast<int>(block_threads_)};
      std::fill_n(shared_memory[rank], launch_.shared_bytes, std::byte{0xFF});  // NaN.
    }
    barrier_ = {static_cast<int>(fibers_.size())};
    for (unsigned index = 0; index < fibers_.size(); ++index) start(index);
    while (barrier_.expected > 0) {
      const uint64_t before = events_;
      for (size_t first = 0; first < fibers_.size(); first += kWarpSize)
        advance(std::span(fibers_).subspan(first, kWarpSize));
      if (events_ == before) report_fault("deadlock: a barrier or a warp instruction diverges");
    }
  }

  template <class Condition>
  void await(const Condition& holds) {
    Fiber& thread = self();
    ++events_;
    while (!holds()) thread.scheduler = std::move(thread.scheduler).resume();
    ++events_;
  }

  void arrive(Barrier& barrier, bool waits = true) {
    ++barrier.arrived;
    const unsigned phase = barrier.phase;
    barrier.open_if_full();
    await([&] { return !waits || barrier.phase != phase; });
  }

  Barrier& barrier() { return barrier_; }
  Block& block(int rank) { return blocks_.at(rank); }

 private:
  void start(unsigned number) {
    static boost::context::pooled_fixedsize_stack stacks(64 << 10);
    const dim3 size = launch_.threads;
    const unsigned index = number % block_threads_;
    Fiber& thread = fibers_[number];
    thread.index = {index % size.x, index / size.x % size.y, index / size.x / size.y};
    thread.lane = static_cast<int>(index % kWarpSize);
    thread.warp = &warps_[number / kWarpSize];
    thread.block = &blocks_[number / block_threads_];
    thread.own = fiber(std::allocator_arg, stacks, [this, &thread](fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      launch_.kernel();
      if (!thread.copies.empty() || !thread.stores.empty())
        report_fault("a thread ended with copies in flight");
      ++events_;
      for (Barrier* const barrier : {&barrier_, thread.block->barriers.data()}) {
        --barrier->expected;
        barrier->open_if_full();
      }
      return std::move(thread.scheduler);
    });
  }

  void advance(std::span<Fiber> warp) const {
    running.block_index = warp.front().block->index;
    running.shared_memory = warp.front().block->shared_memory;
    for (uint64_t seen = events_ - 1; seen != events_;) {
      seen = events_;
      for (Fiber& thread : warp) {
        running.thread = &thread;
        if (thread.own) thread.own = std::move(thread.own).resume();
      }
    }
  }

  const Launch& launch_;
  unsigned block_threads_;
  std::vector<Block> blocks_;
  std::vector<Fiber> fibers_;
  std::vector<Warp> warps_;
  Barrier barrier_;
  uint64_t events_ = 0;  ///< Waits that began or ended, and exits.
};

Cluster* current_cluster = nullptr;

}  // namespace

Running running;

void report_fault(const char* what) {
  std::fprintf(stderr, "CUDA emulation: %s\n", what);
  std::abort();
}

void run(const Launch& launch) {
  Cluster cluster(launch);
  current_cluster = &cluster;
  running = {.block_size = launch.threads,
             .grid_size = launch.blocks,
             .shared_bytes = launch.shared_bytes};
  for (unsigned z = 0; z < launch.blocks.z; ++z) {
    for (unsigned y = 0; y < launch.blocks.y; ++y) {
      for (unsigned x = 0; x < launch.blocks.x; x += launch.cluster) cluster.run({x, y, z});
    }
  }
  current_cluster = nullptr;
  if (!running.follows_earlier_kernels) report_fault("a kernel does not wait for the earlier ones");
}

void synchronize_block() { current_cluster->arrive(self().block->barriers[0]); }
void synchronize_cluster() { current_cluster->arrive(current_cluster->barrier()); }

void arrive_at_named_barrier(int name, int threads, bool waits) {
  Barrier& barrier = self().block->barriers.at(name);
  barrier.expected = threads;
  current_cluster->arrive(barrier, waits);
}

void await(const std::function<bool()>& holds) { current_cluster->await(holds); }

void* twin_of(const void* shared, int block) {
  const Block& twin = current_cluster->block(block);
  if (twin.barriers[0].expected == 0) report_fault("a block that has ended is reached");
  return twin.shared_memory + (static_cast<const std::byte*>(shared) - running.shared_memory);
}

const LaneOperands* exchange(const LaneOperands& own) {
  Warp& warp = *self().warp;
  auto& operands = warp.operands[warp.barrier.phase % 2];
  operands[running.thread->lane] = own;
  current_cluster->arrive(warp.barrier);
  if (operands[0].instruction != own.instruction)
    report_fault("the lanes of a warp are at different instructions");
  return operands.data();
}

}  // namespace percepta::cuda_emulation
