// Computing only the rows that are wanted.
#include <algorithm>

#include "graph/graph.h"

namespace percepta::graph {
namespace {

/// How many of a node's first inputs give it only the row that it is computing. If none do, it is
/// computed whole.
size_t row_wise_inputs(const Graph& graph, const Node& node) {
  if (const auto* op = std::get_if<Linear>(&node.op))
    return op->window == nullptr ? node.inputs.size() : 0;
  if (const auto* op = std::get_if<Attention>(&node.op)) {
    const auto has_band = [](const Segment& segment) { return segment.band.is_limited(); };
    return op->grid || op->rotations || std::ranges::any_of(*op->segments, has_band) ? 0 : 1;
  }
  if (node.is<Binary>()) return graph.node(node.inputs[1]).rows == node.rows ? 2 : 1;
  return node.is<Norm>() || node.is<Unary>() ? 1 : 0;
}

Segments segments_of(std::span<const int32_t> rows, const std::vector<Segment>& whole) {
  std::vector<Segment> picked;
  auto first = rows.begin();
  for (const Segment& segment : whole) {
    const auto end = std::lower_bound(first, rows.end(), segment.queries.end());
    if (end != first) picked.push_back({{first - rows.begin(), end - first}, segment.keys});
    first = end;
  }
  return std::make_shared<const std::vector<Segment>>(std::move(picked));
}

enum class Need { kNone, kPicked, kWhole };

/// Of each node up to `x`.
std::vector<Need> needs_of(Value x) {
  std::vector<Need> needs(x.id + 1);
  needs.back() = Need::kPicked;
  for (int id = x.id; id >= 0; --id) {
    if (needs[id] == Need::kNone) continue;
    const Node& node = x.graph->node(id);
    const size_t row_wise = needs[id] == Need::kPicked ? row_wise_inputs(*x.graph, node) : 0;
    if (row_wise == 0) needs[id] = Need::kWhole;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Need& need = needs[node.inputs[i]];
      need = std::max(need, i < row_wise ? Need::kPicked : Need::kWhole);
    }
  }
  return needs;
}

}  // namespace

Value pick(Value x, const std::vector<int32_t>& rows) {
  if (!std::ranges::is_sorted(rows)) return gather(x, rows);
  Graph& graph = *x.graph;
  const std::vector<Need> needs = needs_of(x);
  std::vector<std::optional<Value>> made(needs.size());
  const auto picked = [&](int id) {
    std::optional<Value>& value = made[id];
    if (!value) value = gather(Value{&graph, id}, rows);
    return *value;
  };
  for (int id = 0; id <= x.id; ++id) {
    if (needs[id] != Need::kPicked) continue;
    Node node = graph.node(id);  // A copy, since adding moves the nodes.
    const size_t row_wise = row_wise_inputs(graph, node);
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const int input : node.inputs)
      inputs.push_back(inputs.size() < row_wise ? picked(input) : Value{&graph, input});
    if (auto* op = std::get_if<Attention>(&node.op))
      op->segments = segments_of(rows, *op->segments);
    made[id] = graph.add(std::move(node.op), inputs, std::ssize(rows), node.columns);
  }
  return picked(x.id);
}

}  // namespace percepta::graph
