#pragma once

#include "graph/graph.h"

namespace percepta::graph {

/// Folds activations, gates and residuals into the linear before them, and rotary positions into
/// the attention after them. What is folded never goes to memory.
Nodes fuse(Nodes nodes);

}  // namespace percepta::graph
