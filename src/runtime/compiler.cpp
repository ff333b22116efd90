#include "runtime/compiler.h"

#include "base/error.h"

namespace percepta::runtime {

graph::Nodes graph_of(const families::Network& network, nn::Pieces pieces) {
  graph::Graph graph;
  const graph::Value result = network.forward(graph, pieces);
  int64_t rows = 0;
  for (const nn::Piece& piece : pieces) rows += network.rows_of(piece).count();
  if (result.rows() != rows || result.columns() != network.traits().width) {
    fail(Fault::kInternal, "the graph gives [{}, {}], but [{}, {}] was planned", result.rows(),
         result.columns(), rows, network.traits().width);
  }
  return std::move(graph).finish(result);
}

std::shared_ptr<const Pass> Compiler::pass_for(const families::Network& network,
                                               nn::Pieces pieces) const {
  const Key key{&network, {pieces.begin(), pieces.end()}};
  if (std::shared_ptr<const Pass> kept = passes_.find(key)) return kept;
  graph::Nodes nodes = graph_of(network, pieces);
  const int64_t bytes = bytes_of(nodes);
  double flops = 0;
  for (const graph::Node& node : nodes) flops += flops_of(node);
  return passes_.keep(
      key, std::make_shared<const Pass>(Pass{backend_.compile(std::move(nodes)), flops}), bytes);
}

}  // namespace percepta::runtime
