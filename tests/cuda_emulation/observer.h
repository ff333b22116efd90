// What a test can learn from the emulation, and make it do.
#pragma once

#include <array>
#include <atomic>

namespace percepta::cuda_emulation {

/// The first GPU is of sm_86 and the second of sm_90, so that the back end takes each of its paths.
inline constexpr int kGpus = 2;

struct Observer {
  std::atomic<int> waits;
  std::atomic<int> allocations;
  std::atomic<int> heuristics;  ///< Choices of an algorithm in cuBLASLt.
  std::atomic<int> kernels;     ///< That were launched by themselves; a product is one.
  std::atomic<int> captures;
  std::atomic<int> graph_launches;
  /// How often a thread has made each GPU's context current, which creates it on a real one.
  std::array<std::atomic<int>, kGpus> context_uses;

  /// Spoils captures, as another thread does if it waits for the whole GPU.
  std::atomic<bool> breaks_captures;
};

extern Observer observer;

}  // namespace percepta::cuda_emulation
