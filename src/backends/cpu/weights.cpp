#include "backends/cpu/weights.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::backends::cpu {

Blocking::Blocking(const graph::Linear& op, Type operands)
    : outputs_(op.main.weight->rows),
      parts_(op.factor.weight != nullptr ? 2 : 1),
      depth_(round_up(op.main.weight->columns, 4 / bytes_of(operands))) {}

int64_t Blocking::count() const { return ceil_div(outputs_, kMaxColumns / parts_); }

graph::Range Blocking::outputs(int64_t block) const {
  const int64_t full = kMaxColumns / parts_;
  return {block * full, std::min(full, outputs_ - block * full)};
}

BlockShape Blocking::shape(int64_t block) const {
  return {round_up(outputs(block).size, kOutputMultiple) * parts_, depth_};
}

const float* WeightStore::floats(const graph::Weight& weight) {
  if (weight == nullptr) return nullptr;
  auto found = floats_.find(weight);
  if (found == floats_.end()) {
    found = floats_.emplace(weight, weight->values()).first;
    bytes_ += weight->size() * bytes_of(Type::kF32);
  }
  return found->second.data();
}

const PackedWeights& WeightStore::packed(const graph::Linear& op) {
  ByWeight<PackedWeights>& by_factor = packed_[op.main.weight];
  auto found = by_factor.find(op.factor.weight);
  if (found == by_factor.end()) {
    found = by_factor.emplace(op.factor.weight, pack(op)).first;
    bytes_ += found->second.memory.size();
  }
  return found->second;
}

PackedWeights WeightStore::pack(const graph::Linear& op) const {
  const Blocking blocking(op, operands_);
  const int64_t last = blocking.count() - 1;
  PackedWeights packed{.block_bytes = round_up(multiplier_.packed_bytes(blocking.shape(0)), 64)};
  packed.memory =
      Buffer(last * packed.block_bytes + multiplier_.packed_bytes(blocking.shape(last)));

  const int64_t columns = op.main.weight->columns;
  const RowKernels& kernels = row_kernels();
  parallel_for(threads_, blocking.count(), [&](int64_t block, int /*worker*/) {
    const graph::Range outputs = blocking.outputs(block);
    const auto [rows, depth] = blocking.shape(block);
    std::vector<std::byte> dense(rows * depth * bytes_of(operands_));
    const Matrix weights{{dense.data(), operands_}, rows, depth, depth};
    // A few rows at a time, so that they are converted while still in the cache.
    std::vector<float> values(kOutputMultiple * columns);
    const auto read = [&](const graph::Weight& weight, int64_t first_row) {
      for (int64_t done = 0; done < outputs.size; done += kOutputMultiple) {
        const int64_t count = std::min(kOutputMultiple, outputs.size - done);
        weight->read(outputs.begin + done, count, values.data());
        for (int64_t r = 0; r < count; ++r) {
          kernels.copy(&values[r * columns], weights.row(first_row + done + r), columns);
        }
      }
    };
    read(op.main.weight, 0);
    if (op.factor.weight != nullptr) read(op.factor.weight, rows / 2);
    multiplier_.pack(weights, packed.block(block));
  });
  return packed;
}

void WeightStore::sweep() {
  std::erase_if(floats_, [&](const auto& entry) {
    if (!entry.first.expired()) return false;
    bytes_ -= std::ssize(entry.second) * bytes_of(Type::kF32);
    return true;
  });
  std::erase_if(packed_, [&](const auto& entry) {
    if (!entry.first.expired()) return false;
    for (const auto& [factor, weights] : entry.second) bytes_ -= weights.memory.size();
    return true;
  });
}

}  // namespace percepta::backends::cpu
