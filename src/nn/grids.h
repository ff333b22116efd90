// A pass packs its pieces into one sequence, each piece's grid in reading order. These functions
// rearrange such a sequence without mixing the pieces.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace percepta::nn {

using graph::Value;
using Grids = std::vector<Size>;

Grids operator/(Grids grids, int divisor);
Grids operator*(Grids grids, int factor);

/// Each grid, with the `leading` tokens before it, attends to itself.
graph::Segments each_alone(const Grids& grids, int64_t leading = 0);
/// Each position attends to itself and to the `reach` before it.
graph::Segments each_to_its_past(const Grids& lengths, int reach);

/// Each grid of queries attends to its own grid of keys.
graph::Segments each_to_its_own(const Grids& queries, const Grids& keys);

Value some_rows(Value x, graph::Range rows);
/// One below another.
Value stack(std::span<const Value> parts);

/// The rows of `x` once for each piece.
Value repeat(Value x, size_t pieces);
/// Puts the rows of `before`, and of `after` if given, around each grid.
Value surround(Value before, Value x, const Grids& grids, std::optional<Value> after = {});
Value drop_leading(Value x, const Grids& grids, int64_t leading);
/// The first of the `leading` rows before each grid.
Value first_rows(Value x, const Grids& grids, int64_t leading);
/// For each cell of each grid, row `row_of(grid, cell)` of `table`.
Value look_up(Value table, const Grids& grids, const std::function<int64_t(Size, Point)>& row_of);

/// Repeats each cell of `from` over its share of `to`, whose sides are multiples of its own.
Value enlarge(Value x, const Grids& from, const Grids& to);

/// Cuts each piece's rows short, or fills them up with zeros.
Value with_lengths(Value x, const Grids& from, const Grids& to);

/// The last rows of each piece.
Value last_rows(Value x, const Grids& from, const Grids& to);

/// The cells of square windows, laid from the top left, one window after another.
struct AttentionWindows {
  std::vector<int32_t> rows;    ///< In reading order, of each cell; `outside()` for padding.
  std::vector<int32_t> places;  ///< The other way: where each row has gone.
  graph::Segments segments;

  enum class Edges { kSmaller, kPadded };
  AttentionWindows(const Grids& grids, int side, Edges edges = Edges::kSmaller);
  /// The number of rows in all the grids, and so the first row of whatever is stacked after them.
  int32_t outside() const { return static_cast<int32_t>(places.size()); }
};

/// The top left of each grid.
Value crop(Value x, const Grids& from, const Grids& to);

/// Pixel shuffle: the cells of each square of `side`, in reading order, side by side in one row.
Value merge(Value x, const Grids& grids, int side);
/// PyTorch's adaptive average pooling of each grid to `to`.
Value average_pool(Value x, const Grids& grids, Size to);
/// The same to a size for each grid.
Value average_pool(Value x, const Grids& grids, const Grids& sizes);

}  // namespace percepta::nn
