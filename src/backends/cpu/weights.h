#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <vector>

#include "backends/cpu/gemm.h"
#include "base/buffer.h"

namespace percepta::backends::cpu {

/// How a linear's outputs divide into blocks. A gated linear's block holds the weights of its
/// outputs and then those of their factors, so that one product serves both.
class Blocking {
 public:
  static constexpr int64_t kMaxColumns = 256;

  Blocking(const graph::Linear& op, const Gemm& gemm);

  int64_t count() const;
  graph::Range outputs(int64_t block) const;
  /// With padding, and with the factors.
  BlockShape shape(int64_t block) const;

 private:
  int64_t outputs_;
  int64_t parts_;
  int64_t multiple_;
  int64_t depth_;
  Compact compact_;
};

struct PackedWeights {
  Buffer memory;
  int64_t block_bytes = 0;
  /// For each column of each block's sums, if they are integers. Compact weights may have the
  /// scales too.
  std::vector<float> scales;
  std::vector<int32_t> offsets;
  bool is_filled = false;

  std::byte* block(int64_t index) const { return memory.data() + index * block_bytes; }
  const float* scales_of(int64_t block) const {
    return scales.empty() ? nullptr : &scales[block * Blocking::kMaxColumns];
  }
};

/// The one copy of each weight, kept for as long as anybody can ask for it again. The caller
/// keeps threads apart.
class WeightStore {
 public:
  explicit WeightStore(int threads) : threads_(threads) {}

  /// Null for an absent weight.
  const float* floats(const graph::Weight& weight);
  /// They are empty until `fill`, which `op` must live to see.
  const PackedWeights& packed(const graph::Linear& op, const Gemm& gemm);
  /// Reads and packs all that have been asked for since `sweep`, at once, so that no thread idles.
  void fill();
  /// Frees the copies of weights that no longer exist, such as tables made for one input size.
  void sweep();
  int64_t bytes() const { return bytes_; }

 private:
  using Key = std::weak_ptr<const graph::WeightSource>;
  template <class Value>
  using ByWeight = std::map<Key, Value, std::owner_less<>>;

  int threads_;
  ByWeight<std::vector<float>> floats_;
  /// By main weight, then by the GEMM whose layout it has, then by factor.
  ByWeight<std::map<const Gemm*, ByWeight<PackedWeights>>> packed_;
  std::map<PackedWeights*, std::pair<const graph::Linear*, const Gemm*>> unfilled_;
  std::atomic<int64_t> bytes_ = 0;
};

}  // namespace percepta::backends::cpu
