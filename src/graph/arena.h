#pragma once

#include "base/numbers.h"
#include "graph/graph.h"
#include "graph/precision.h"

namespace percepta::graph {

/// Makes a row an odd number of cache lines, so that a column of lines falls in different sets of
/// the cache.
constexpr int64_t spread_stride(int64_t columns, Type type) {
  const int64_t line = 64 / bytes_of(type);
  return (ceil_div(columns, line) | 1) * line;
}

/// The stride that a back end would like for a node's result.
using StrideRule = int64_t (*)(const Node& node, Type type);

inline int64_t dense_rows(const Node& node, Type /*type*/) { return node.columns; }

inline int64_t spread_rows(const Node& node, Type type) {
  constexpr int64_t kFewestSpread = 256;  // Shorter rows would grow by too much.
  return node.columns >= kFewestSpread ? spread_stride(node.columns, type) : node.columns;
}

/// Where a node's result lies.
struct Slot {
  Type type = Type::kF32;
  /// The Constant node whose values `offset` counts from, or -1 for the arena.
  int constant = -1;
  int64_t offset = 0;  ///< In bytes.
  int64_t stride = 0;  ///< Values from one row to the next.
};

/// Nodes with a place for each result in one block of memory.
struct Schedule {
  Nodes nodes;
  std::vector<Slot> slots;
  int64_t arena_bytes = 0;
};

/// What only matrix products read is stored as `operands`, and all else, the residual stream
/// and the input of a sensitive linear included, as f32. Copies are added where a product would
/// otherwise meet another type, or a linear a slice. Results share memory unless they are alive
/// together. Constants, the result and what is reshaped or convolved are dense whatever the rule.
Schedule schedule(Nodes nodes, Type operands, StrideRule stride_of = dense_rows);

}  // namespace percepta::graph
