#include "runtime/compiler.h"

#include <algorithm>

#include "base/error.h"

namespace percepta::runtime {

std::shared_ptr<const Pass> Compiler::pass_for(nn::Pieces pieces) const {
  constexpr size_t kMostKept = 16;
  const std::scoped_lock lock(mutex_);
  const auto kept = std::ranges::find_if(
      latest_first_, [&](const Entry& entry) { return std::ranges::equal(entry.pieces, pieces); });
  if (kept != latest_first_.end()) {
    latest_first_.splice(latest_first_.begin(), latest_first_, kept);
  } else {
    latest_first_.push_front(
        {{pieces.begin(), pieces.end()}, std::make_shared<const Pass>(compile(pieces))});
    if (latest_first_.size() > kMostKept) latest_first_.pop_back();
  }
  return latest_first_.front().pass;
}

Pass Compiler::compile(nn::Pieces pieces) const {
  graph::Graph graph;
  const graph::Value result = family_.forward(graph, pieces);
  int64_t rows = 0;
  for (const nn::Piece& piece : pieces) rows += family_.rows_of(piece).count();
  if (result.rows() != rows || result.columns() != family_.traits().width) {
    fail(Fault::kInternal, "the graph gives [{}, {}], but [{}, {}] was planned", result.rows(),
         result.columns(), rows, family_.traits().width);
  }
  graph::Nodes nodes = std::move(graph).finish(result);
  double flops = 0;
  for (const graph::Node& node : nodes) flops += flops_of(node);
  return {backend_.compile(std::move(nodes)), flops};
}

}  // namespace percepta::runtime
