#pragma once

#include <optional>

#include "backends/cuda/lanes.h"
#include "backends/cuda/products.h"
#include "backends/cuda/weights.h"
#include "graph/precision.h"

namespace percepta::backends::cuda {

/// What a back end's programs share.
struct Shared {
  int gpu;
  graph::Precision precision;
  int threads;
  bool uses_wgmma;
  /// Our GEMM kernel takes all bf16 linears with wgmma, and else those that cuBLASLt cannot finish.
  bool fuses_epilogues;
  bool uses_graphs;
  std::optional<Products> products;  ///< Only if a linear may need cuBLASLt.
  WeightStore weights;
  std::mutex loading;  ///< Guards the weights and the count.
  uint64_t loaded_programs = 0;
  Lanes lanes;

  bool multiplies_with_wgmma() const {
    return precision == graph::Precision::kBf16 && uses_wgmma && fuses_epilogues;
  }
};

}  // namespace percepta::backends::cuda
