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
/// together. With `spread`, long rows have `spread_stride`, but for those of the result and those
/// that are reshaped or convolved.
Schedule schedule(Nodes nodes, Type operands, bool spread = false);

}  // namespace percepta::graph
