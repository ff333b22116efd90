// How each node becomes kernels.
#pragma once

#include <functional>

#include "backends/cuda/products.h"
#include "backends/cuda/weights.h"
#include "graph/graph.h"

namespace percepta::backends::cuda {

/// What one run of one step works on. When a step is made, only the shapes and types are known.
struct Frame {
  std::vector<Matrix> inputs;
  Matrix output;
  std::byte* pieces = nullptr;
  std::byte* scratch = nullptr;
  std::byte* workspace = nullptr;  ///< cuBLASLt's.
  cudaStream_t stream = nullptr;
};

using Step = std::function<void(const Frame&)>;

/// Gives steps their weights, and keeps the tables of one program.
struct Supplies {
  WeightStore& weights;
  std::shared_ptr<cublasLtContext> cublas;
  std::map<std::pair<const void*, int>, DeviceMemory> tables;

  /// `make` gives its values, and is called once for each `variant` of the table of `owner`.
  template <class Make>
  auto table(const void* owner, int variant, const Make& make) {
    if (!tables.contains({owner, variant})) {
      const auto& values = make();
      tables.emplace(std::pair(owner, variant), uploaded(std::as_bytes(std::span(values))));
    }
    using Value = typename std::decay_t<decltype(make())>::value_type;
    return reinterpret_cast<Value*>(tables.at({owner, variant}).data());
  }
};

/// Where each piece's header is among the uploads, and then their end. There is room for floats.
std::vector<int64_t> offsets_of_pieces(const graph::Patches& op);

int64_t scratch_bytes_of(const graph::Node& node, const Frame& shapes);

/// Null for a node that computes nothing. The node must outlive it.
Step make_step(const graph::Node& node, const Frame& shapes, Supplies& supplies);

}  // namespace percepta::backends::cuda
