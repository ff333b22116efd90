#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "ggml_device/abi.h"

namespace percepta::ggml_device {

/// How often the tensor is a source in the graph of which `graph` is a part.
int uses_in_whole_graph(const Graph& graph, const Tensor& tensor);

/// The run of a graph's nodes that ggml's scheduler hands to the device, and a place in it.
class Split {
 public:
  explicit Split(const Graph& graph);

  /// Moves to the next node that computes something, and returns null after the last.
  Tensor* advance();
  /// Moves on to a node that was fused with those before it.
  void skip_to(const Tensor& node);
  /// Whether the tensor has its values before the present node runs.
  bool is_ready(const Tensor& tensor) const;

  /// The nodes that read the tensor. Empty if the program, or a node of another split, reads it.
  std::span<Tensor* const> users_of(const Tensor& tensor) const;
  /// Null unless just one node reads the tensor.
  Tensor* only_user_of(const Tensor& tensor) const;
  /// The node's only user, if that is also the next to run, so that the two can be fused.
  Tensor* follower_of(const Tensor& node) const;

 private:
  struct Entry {
    int index = -1;  ///< Among the nodes, unless it is not one of them.
    int uses = 0;    ///< A cast names itself as a source, which ggml counts.
    std::vector<Tensor*> users;
  };

  int next_after(int index) const;
  int index_of(const Tensor& tensor) const;

  const Graph& graph_;
  std::unordered_map<const Tensor*, Entry> entries_;
  int place_ = -1;
};

}  // namespace percepta::ggml_device
