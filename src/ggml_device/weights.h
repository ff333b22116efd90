#pragma once

#include <cstdint>
#include <map>

#include "backends/cpu/step.h"
#include "ggml_device/tensors.h"

namespace percepta::ggml_device {

/// Whether the tensor is a weight that the kernels can pack: one dense matrix of a known type.
bool is_packable(const Tensor& tensor);

/// Whether a packed copy of the weight is worth keeping. That of a quantized one is usually about
/// twice its size, and whoever chose such a file wants the memory, so it is packed for each
/// product.
bool stays_packed(const Tensor& weight, graph::Precision precision);

/// The weight as the CPU back end reads it. What is packed from it goes when this does.
graph::Weight source_of(const Tensor& tensor);

/// The host's weights as the CPU back end reads them, and their packed copies.
class Weights {
 public:
  explicit Weights(int threads) : store_(threads) {}

  /// The same for each graph, so that the tensor is packed once. It must be packable.
  graph::Weight of(const Tensor& tensor);
  /// Packs those of the step's weights that have not been.
  void load(cpu::Step& step);

  /// Gives the pages of a weight that is packed back to the system, so that one copy remains.
  /// Nothing but a product of this object may read that weight afterwards.
  void discard_original(Tensor& weight);
  static bool is_discarded(const Tensor& tensor);
  /// Whether this object has the packed copy of a discarded weight.
  bool has_copy_of(const Tensor& weight) const;

 private:
  /// A number that is unique to the weight, its offset in it, and its shape.
  using Key = std::array<uint64_t, 4>;
  static Key key_of(const Tensor& tensor);

  std::map<Key, graph::Weight> sources_;
  cpu::WeightStore store_;
};

}  // namespace percepta::ggml_device
