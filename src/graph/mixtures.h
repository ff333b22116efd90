#pragma once

#include "graph/graph.h"

namespace percepta::graph {

/// For a back end whose shapes cannot follow the data: every expert runs on every row.
Nodes without_mixtures(Nodes nodes);

}  // namespace percepta::graph
