#include "graph/mixtures.h"

#include <algorithm>

namespace percepta::graph {
namespace {

Value through_all(const Experts& experts, Value x, Value shares) {
  std::optional<Value> sum;
  int64_t index = 0;
  for (const auto& [gate, up, down] : experts.members) {
    const Value inner = activate(linear(x, gate), experts.activation) * linear(x, up);
    const Value share = linear(slice(shares, index++, 1), {experts.ones, nullptr, true});
    const Value term = linear(inner, down) * share;
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

}  // namespace

Nodes without_mixtures(Nodes nodes) {
  if (std::ranges::none_of(nodes, &Node::is<Mixture>)) return nodes;
  Graph graph;
  std::vector<Value> values;
  for (Node& node : nodes) {
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const int input : node.inputs) inputs.push_back(values[input]);
    const auto* op = std::get_if<Mixture>(&node.op);
    values.push_back(op != nullptr
                         ? through_all(*op->experts, inputs[0], inputs[1])
                         : graph.add(std::move(node.op), inputs, node.rows, node.columns));
  }
  return std::move(graph).finish(values.back());
}

}  // namespace percepta::graph
