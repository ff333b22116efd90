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

struct Fiber : Thread {
  Warp* warp = nullptr;
  fiber own;
  fiber scheduler;
};

class Block {
 public:
  explicit Block(const Launch& launch)
      : launch_(launch),
        fibers_(size_t{launch.threads.x} * launch.threads.y * launch.threads.z),
        warps_(fibers_.size() / kWarpSize) {}

  /// Each warp runs as far ahead of the others as it can, which exposes a missing __syncthreads.
  void run() {
    barrier_ = {static_cast<int>(fibers_.size())};
    for (unsigned index = 0; index < fibers_.size(); ++index) start(index);
    while (barrier_.expected > 0) {
      const uint64_t before = events_;
      for (size_t first = 0; first < fibers_.size(); first += kWarpSize)
        advance(std::span(fibers_).subspan(first, kWarpSize));
      if (events_ == before) report_fault("deadlock: a barrier or a warp instruction diverges");
    }
  }

  void wait(Barrier& barrier) {
    ++events_;
    ++barrier.arrived;
    const unsigned phase = barrier.phase;
    barrier.open_if_full();
    auto& self = static_cast<Fiber&>(*running.thread);
    while (barrier.phase == phase) self.scheduler = std::move(self.scheduler).resume();
  }

  Barrier& barrier() { return barrier_; }

 private:
  void start(unsigned index) {
    static boost::context::pooled_fixedsize_stack stacks(64 << 10);
    const dim3 size = launch_.threads;
    Fiber& thread = fibers_[index];
    thread.index = {index % size.x, index / size.x % size.y, index / size.x / size.y};
    thread.lane = static_cast<int>(index % kWarpSize);
    thread.warp = &warps_[index / kWarpSize];
    thread.own = fiber(std::allocator_arg, stacks, [this, &thread](fiber&& scheduler) {
      thread.scheduler = std::move(scheduler);
      launch_.kernel();
      if (!thread.copies.empty()) report_fault("a thread ended with copies in flight");
      ++events_;
      --barrier_.expected;
      barrier_.open_if_full();
      return std::move(thread.scheduler);
    });
  }

  void advance(std::span<Fiber> warp) const {
    for (uint64_t seen = events_ - 1; seen != events_;) {
      seen = events_;
      for (Fiber& thread : warp) {
        running.thread = &thread;
        if (thread.own) thread.own = std::move(thread.own).resume();
      }
    }
  }

  const Launch& launch_;
  std::vector<Fiber> fibers_;
  std::vector<Warp> warps_;
  Barrier barrier_;
  uint64_t events_ = 0;  ///< Arrivals and exits.
};

Block* current_block = nullptr;

}  // namespace

Running running;

void report_fault(const char* what) {
  std::fprintf(stderr, "CUDA emulation: %s\n", what);
  std::abort();
}

void run(const Launch& launch) {
  alignas(16) static std::array<std::byte, kMaxSharedBytes> shared_memory;
  Block block(launch);
  current_block = &block;
  for (unsigned z = 0; z < launch.blocks.z; ++z) {
    for (unsigned y = 0; y < launch.blocks.y; ++y) {
      for (unsigned x = 0; x < launch.blocks.x; ++x) {
        std::fill_n(shared_memory.begin(), launch.shared_bytes, std::byte{0xFF});  // NaN.
        running = {nullptr, {x, y, z}, launch.threads, shared_memory.data(), launch.shared_bytes};
        block.run();
      }
    }
  }
  current_block = nullptr;
}

void synchronize_block() { current_block->wait(current_block->barrier()); }

const LaneOperands* exchange(const LaneOperands& own) {
  Warp& warp = *static_cast<Fiber*>(running.thread)->warp;
  auto& operands = warp.operands[warp.barrier.phase % 2];
  operands[running.thread->lane] = own;
  current_block->wait(warp.barrier);
  if (operands[0].instruction != own.instruction)
    report_fault("the lanes of a warp are at different instructions");
  return operands.data();
}

}  // namespace percepta::cuda_emulation
