#include "backends/cpu/weights.h"

#include <algorithm>

#include <numeric>

#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::backends::cpu {

Blocking::Blocking(const graph::Linear& op, Type operands)
    : outputs_(op.main.weight->rows),
      parts_(op.factor.weight != nullptr ? 2 : 1),
      depth_(round_up(op.main.weight->columns,
                      operands == Type::kInt8 ? kRotationBlock : 4 / bytes_of(operands))) {}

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

const PackedWeights& WeightStore::packed(const graph::Linear& op, const Multiplier& multiplier) {
  ByWeight<PackedWeights>& by_factor = packed_[op.main.weight];
  auto found = by_factor.find(op.factor.weight);
  if (found == by_factor.end()) {
    found = by_factor.emplace(op.factor.weight, pack(op, multiplier)).first;
    bytes_ += found->second.memory.size();
  }
  return found->second;
}

PackedWeights WeightStore::pack(const graph::Linear& op, const Multiplier& multiplier) const {
  constexpr int64_t kRowsAtOnce = 32;  // Few, so that they are converted while still in the cache.
  const Type type = multiplier.operands();
  const Blocking blocking(op, type);
  const int64_t last = blocking.count() - 1;
  PackedWeights packed{.block_bytes = round_up(multiplier.packed_bytes(blocking.shape(0)), 64)};
  packed.memory = Buffer(last * packed.block_bytes + multiplier.packed_bytes(blocking.shape(last)));
  if (type == Type::kInt8) {
    packed.scales.resize(blocking.count() * Blocking::kMaxColumns);
    packed.offsets.resize(packed.scales.size());
  }
  const int64_t columns = op.main.weight->columns;
  parallel_for(threads_, blocking.count(), [&](int64_t block, int /*worker*/) {
    const graph::Range outputs = blocking.outputs(block);
    const int64_t rows = blocking.shape(block).outputs;
    const int64_t depth = blocking.shape(block).depth;
    std::vector<std::byte> dense(rows * depth * bytes_of(type));
    const Matrix weights{{dense.data(), type}, rows, depth, depth};
    std::vector<float> values(kRowsAtOnce * columns);
    std::vector<float> scratch(depth);
    const auto convert = [&](const float* from, int64_t row) {
      if (type != Type::kInt8) return row_kernels().copy(from, weights.row(row), columns);
      const int64_t column = block * Blocking::kMaxColumns + row;
      packed.scales[column] =
          int8_kernels().quantize_weights(from, columns, scratch.data(), weights.row(row).data) /
          kRotationBlock;
      const auto* bytes = reinterpret_cast<const int8_t*>(weights.row(row).data);
      packed.offsets[column] = int8_kernels().offset * std::accumulate(bytes, bytes + depth, 0);
    };
    const auto read = [&](const graph::Weight& weight, int64_t first_row) {
      for (int64_t done = 0; done < outputs.size; done += kRowsAtOnce) {
        const int64_t count = std::min(kRowsAtOnce, outputs.size - done);
        weight->read(outputs.begin + done, count, values.data());
        for (int64_t r = 0; r < count; ++r) convert(&values[r * columns], first_row + done + r);
      }
    };
    read(op.main.weight, 0);
    if (op.factor.weight != nullptr) read(op.factor.weight, rows / 2);
    multiplier.pack(weights, packed.block(block));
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
