#pragma once

#include <atomic>
#include <map>

#include "backends/cuda/kernels.h"
#include "backends/cuda/resources.h"
#include "graph/weight.h"

namespace percepta::backends::cuda {

/// The GPU's one copy of each weight, kept for as long as anybody can ask for it again. The caller
/// keeps threads apart.
class WeightStore {
 public:
  explicit WeightStore(int threads) : threads_(threads) {}

  /// Dense. Of no data for an absent weight.
  Matrix plain(const graph::Weight& weight, bool is_bf16 = false);
  /// Padded with zeros for a product. The rows of `factor`, if there is one, follow the padding.
  Matrix padded(const graph::Weight& weight, const graph::Weight& factor, bool is_bf16);
  /// The same for its bias, which may be absent.
  Matrix padded_bias(const graph::Weight& bias, bool is_bf16);
  /// Frees the copies of weights that no longer exist, such as tables made for one input size.
  void sweep();
  int64_t bytes() const { return bytes_; }

 private:
  enum class Padding { kNone, kColumns, kForProduct };

  struct Copy {
    const graph::WeightSource* factor;
    Matrix matrix;
    DeviceMemory memory;
  };

  Matrix copy_of(const graph::Weight& weight, const graph::Weight& factor, bool is_bf16,
                 Padding padding);

  int threads_;
  std::multimap<std::weak_ptr<const graph::WeightSource>, Copy, std::owner_less<>> copies_;
  std::atomic<int64_t> bytes_ = 0;
};

}  // namespace percepta::backends::cuda
