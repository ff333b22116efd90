#pragma once

#include <span>
#include <vector>

#include "graph/ops.h"

namespace percepta::graph {

struct Node {
  Op op;
  std::vector<int> inputs;  ///< Earlier nodes.
  int64_t rows = 0;
  int64_t columns = 0;

  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(op);
  }
  bool is_view() const { return is<Slice>() || is<Reshape>(); }
};

/// Nodes in the order in which they run. The last is the result.
using Nodes = std::vector<Node>;

class Graph;

/// The result of a node, for building more.
struct Value {
  Graph* graph = nullptr;
  int id = 0;

  int64_t rows() const;
  int64_t columns() const;
};

/// A forward pass for one list of piece sizes. The functions below add to it, and fail at the
/// call whose shapes are wrong.
class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  Value patches(Patches op);
  Value tokens(Tokens op);
  Value constant(Weight weight);
  Value add(Op op, std::span<const Value> inputs, int64_t rows, int64_t columns);
  const Node& node(int id) const { return nodes_[id]; }

  /// The nodes that `result` needs.
  Nodes finish(Value result) &&;

 private:
  Nodes nodes_;
};

/// How the products of queries and keys become scores.
struct Scoring {
  std::optional<float> scale;  ///< By default 1 / √head width.
  float soft_cap = 0;
};

Value linear(Value x, Affine affine);
Value convolve(Value x, ConvWindow window, Affine affine);
Value convolve_depthwise(Value x, ConvWindow window, Affine affine);
Value rope(Value x, std::shared_ptr<const Rotations> rotations);
Value attention(Value q, Value k, Value v, int heads, const Segments& segments,
                Scoring scoring = {});
Value relative_attention(Value q, Value k, Value v, int heads, const Segments& segments,
                         Value position_q, Value table, Size grid, Scoring scoring = {});
Value norm(Value x, Norm op);
Value cumulative_norm(Value x, CumulativeNorm op);
Value softmax(Value x);
Value route(Value scores, Route op);
Value mix(Value x, Value shares, Mixture op);
Value clamp(Value x, Clamp op);
Value activate(Value x, Activation activation);
Value operator+(Value a, Value b);
Value operator*(Value a, Value b);
Value gather(std::span<const Value> sources, std::vector<int32_t> rows);
Value gather(Value source, std::vector<int32_t> rows);
/// The same as `gather`, for an `x` that nothing else uses. Its last steps run on those rows alone.
Value pick(Value x, const std::vector<int32_t>& rows);
Value blend(Value x, Blend op);
Value join(std::span<const Value> parts);
Value slice(Value x, int64_t first_column, int64_t columns);
Value reshape(Value x, int64_t columns);

/// Keeps only `result` and what it needs.
Nodes prune(Nodes nodes, int result);

/// The multiplications and additions of a node's matrix products; 0 if it has none.
double flops_of(const Node& node);

/// About what the nodes take, with the tables that they alone hold.
int64_t bytes_of(const Nodes& nodes);

}  // namespace percepta::graph
