#pragma once

#include "backends/backend.h"
#include "backends/cuda/lanes.h"
#include "backends/cuda/products.h"
#include "backends/cuda/weights.h"

namespace percepta::backends::cuda {

/// What a back end's programs share.
struct Shared {
  int gpu;
  Precision precision;
  std::shared_ptr<cublasLtContext> cublas;
  WeightStore weights;
  std::mutex loading;
  Lanes lanes;
};

std::unique_ptr<Program> make_program(graph::Nodes nodes, Shared& shared);

}  // namespace percepta::backends::cuda
