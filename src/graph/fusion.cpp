#include "graph/fusion.h"

#include <array>
#include <utility>

namespace percepta::graph {
namespace {

/// A fused node takes the place of the last node in it, where all its inputs are ready. The
/// others are left without users, for `prune`.
class Fuser {
 public:
  explicit Fuser(Nodes& nodes) : nodes_(nodes), users_(nodes.size()) {
    for (const Node& node : nodes) {
      for (const int input : node.inputs) ++users_[input];
    }
  }

  void visit(Node& node) {
    if (node.is<Unary>()) return fold_activation(node);
    if (node.is<Attention>()) return fold_rotations(node);
    const auto* binary = std::get_if<Binary>(&node.op);
    if (binary == nullptr || nodes_[node.inputs[1]].rows != node.rows) return;
    const bool adds = binary->kind == Binary::Kind::kAdd;
    const int a = node.inputs[0];
    const int b = node.inputs[1];
    for (const auto& [first, second] : {std::pair(b, a), std::pair(a, b)}) {
      if (adds ? fold_residual(node, first, second) : fold_gate(node, first, second)) return;
    }
  }

 private:
  /// The op of node `id` if nothing else uses it.
  template <class Kind>
  const Kind* private_op(int id) const {
    return users_[id] == 1 ? std::get_if<Kind>(&nodes_[id].op) : nullptr;
  }

  const Linear* without_residual(int id) const {
    return nodes_[id].inputs.size() == 1 ? private_op<Linear>(id) : nullptr;
  }

  const Linear* ungated(int id) const {
    const Linear* op = without_residual(id);
    return op != nullptr && op->factor.weight == nullptr ? op : nullptr;
  }

  const Linear* plain(int id) const {
    const Linear* op = ungated(id);
    return op != nullptr && op->activation == Activation::kNone ? op : nullptr;
  }

  void fold_activation(Node& node) const {
    if (plain(node.inputs[0]) == nullptr) return;
    const Activation activation = std::get<Unary>(node.op).activation;
    node = nodes_[node.inputs[0]];
    std::get<Linear>(node.op).activation = activation;
  }

  bool fold_gate(Node& node, int gate, int factor) const {
    if (ungated(gate) == nullptr || plain(factor) == nullptr ||
        nodes_[gate].inputs != nodes_[factor].inputs ||
        ungated(gate)->window != plain(factor)->window) {
      return false;
    }
    node = nodes_[gate];
    std::get<Linear>(node.op).factor = plain(factor)->main;
    return true;
  }

  bool fold_residual(Node& node, int branch, int residual) const {
    if (without_residual(branch) == nullptr) return false;
    node = nodes_[branch];
    node.inputs.push_back(residual);
    return true;
  }

  void fold_rotations(Node& node) const {
    auto& op = std::get<Attention>(node.op);
    const auto* q = private_op<Rope>(node.inputs[0]);
    const auto* k = private_op<Rope>(node.inputs[1]);
    if (q == nullptr || k == nullptr || q->rotations != k->rotations ||
        2 * q->rotations->pairs * op.heads != node.columns) {
      return;
    }
    op.rotations = q->rotations;
    for (const int i : {0, 1}) node.inputs[i] = nodes_[node.inputs[i]].inputs[0];
  }

  Nodes& nodes_;
  std::vector<int> users_;
};

}  // namespace

Nodes fuse(Nodes nodes) {
  Fuser fuser(nodes);
  for (Node& node : nodes) fuser.visit(node);
  const int result = static_cast<int>(nodes.size()) - 1;
  return prune(std::move(nodes), result);
}

}  // namespace percepta::graph
