#pragma once

#include <optional>
#include <string_view>

#include "graph/graph.h"

namespace percepta::graph {

/// The name of the first op in which two graphs differ, by shape or by a setting that is no weight.
std::optional<std::string_view> first_difference(const Nodes& a, const Nodes& b);

}  // namespace percepta::graph
