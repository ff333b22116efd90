#include "ggml_device/split.h"

#include "ggml_device/tensors.h"

namespace percepta::ggml_device {

int uses_in_whole_graph(const Graph& graph, const Tensor& tensor) {
  const size_t hash = reinterpret_cast<uintptr_t>(&tensor) / 16;
  for (size_t probes = 0; probes < graph.slots; ++probes) {
    const size_t slot = (hash + probes) % graph.slots;
    if ((graph.occupied[slot / 32] >> (slot % 32) & 1U) == 0) break;
    if (graph.keys[slot] == &tensor) return graph.use_counts[slot];
  }
  return 0;
}

Split::Split(const Graph& graph) : graph_(graph) {
  for (int index = 0; index < graph.node_count; ++index) {
    Tensor* const node = graph.nodes[index];
    entries_[node].index = index;
    for (const Tensor* source : node->sources) {
      if (source == nullptr) continue;
      Entry& entry = entries_[source];
      ++entry.uses;
      if (source != node) entry.users.push_back(node);
    }
  }
}

int Split::next_after(int index) const {
  ++index;
  while (index < graph_.node_count && !computes(*graph_.nodes[index])) ++index;
  return index;
}

int Split::index_of(const Tensor& tensor) const {
  const auto found = entries_.find(&tensor);
  return found != entries_.end() ? found->second.index : -1;
}

Tensor* Split::advance() {
  place_ = next_after(place_);
  return place_ < graph_.node_count ? graph_.nodes[place_] : nullptr;
}

void Split::skip_to(const Tensor& node) { place_ = index_of(node); }

bool Split::is_ready(const Tensor& tensor) const { return index_of(tensor) < place_; }

std::span<Tensor* const> Split::users_of(const Tensor& tensor) const {
  const auto found = entries_.find(&tensor);
  if (found == entries_.end() || (tensor.flags & kOutputFlag) != 0 ||
      found->second.uses != uses_in_whole_graph(graph_, tensor))
    return {};
  return found->second.users;
}

Tensor* Split::only_user_of(const Tensor& tensor) const {
  const std::span users = users_of(tensor);
  return users.size() == 1 && computes(*users[0]) ? users[0] : nullptr;
}

Tensor* Split::follower_of(const Tensor& node) const {
  Tensor* const user = only_user_of(node);
  // A node that works in place changes another tensor, which others may read.
  const bool follows =
      user != nullptr && node.viewed == nullptr && index_of(*user) == next_after(index_of(node));
  return follows ? user : nullptr;
}

}  // namespace percepta::ggml_device
