#pragma once

#include "backends/ggml/builder.h"

namespace percepta::backends::ggml {

/// A tensor for each node of a graph that is not fused. That of `Patches` is an input.
std::vector<Tensor> lower(const Builder& build, const graph::Nodes& nodes);

}  // namespace percepta::backends::ggml
