#include "backends/cpu/weights.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::backends::cpu {
namespace {

Compact compact_form(const graph::Linear& op, const Gemm& gemm) {
  const graph::CompactRows& main = op.main.weight->compact;
  if (!gemm.takes_compact()) return Compact::kNone;
  if (op.factor.weight == nullptr) return main.form;
  const graph::CompactRows& factor = op.factor.weight->compact;
  const bool go_together =
      main.form == factor.form && main.scales == nullptr && factor.scales == nullptr;
  return go_together ? main.form : Compact::kNone;
}

/// Writes some rows of a weight in the operands' type. If they are quantized, each has a scale and
/// an offset, which go to `packed` from `first_column` on.
void convert(const graph::WeightSource& weight, graph::Range rows, const Matrix& out,
             const Quantizer* quantizer, PackedWeights& packed, int64_t first_column) {
  constexpr int64_t kRowsAtOnce = 32;  // Few, so that they are converted while still in the cache.
  std::vector<float> values(kRowsAtOnce * weight.columns);
  std::vector<float> scratch(out.columns);
  for (int64_t r = 0; r < rows.size; ++r) {
    if (r % kRowsAtOnce == 0)
      weight.read(rows.begin + r, std::min(kRowsAtOnce, rows.size - r), values.data());
    const float* const from = &values[r % kRowsAtOnce * weight.columns];
    const Row to = out.row(r);
    if (quantizer == nullptr) {
      row_kernels().copy(from, to, weight.columns);
      continue;
    }
    const auto [scale, offset] =
        quantizer->weights.quantize(from, weight.columns, scratch.data(), to.data);
    packed.scales[first_column + r] = scale;
    packed.offsets[first_column + r] = offset;
  }
}

}  // namespace

Blocking::Blocking(const graph::Linear& op, const Gemm& gemm)
    : outputs_(op.main.weight->rows),
      parts_(op.factor.weight != nullptr ? 2 : 1),
      depth_(round_up(op.main.weight->columns, gemm.quantizer() != nullptr
                                                   ? gemm.quantizer()->block
                                                   : 4 / bytes_of(gemm.operands()))),
      compact_(compact_form(op, gemm)) {}

int64_t Blocking::count() const { return ceil_div(outputs_, kMaxColumns / parts_); }

graph::Range Blocking::outputs(int64_t block) const {
  const int64_t full = kMaxColumns / parts_;
  return {block * full, std::min(full, outputs_ - block * full)};
}

BlockShape Blocking::shape(int64_t block) const {
  return {round_up(outputs(block).size, kOutputMultiple) * parts_, depth_, compact_};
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

const PackedWeights& WeightStore::packed(const graph::Linear& op, const Gemm& gemm) {
  ByWeight<PackedWeights>& by_factor = packed_[op.main.weight][&gemm];
  auto found = by_factor.find(op.factor.weight);
  if (found == by_factor.end()) {
    found = by_factor.emplace(op.factor.weight, pack(op, gemm)).first;
    bytes_ += found->second.memory.size();
  }
  return found->second;
}

PackedWeights WeightStore::pack(const graph::Linear& op, const Gemm& gemm) const {
  const Type type = gemm.operands();
  const Blocking blocking(op, gemm);
  const int64_t last = blocking.count() - 1;
  PackedWeights packed{.block_bytes = round_up(gemm.packed_bytes(blocking.shape(0)), 64)};
  packed.memory = Buffer(last * packed.block_bytes + gemm.packed_bytes(blocking.shape(last)));
  if (gemm.quantizer() != nullptr) {
    packed.scales.resize(blocking.count() * Blocking::kMaxColumns);
    packed.offsets.resize(packed.scales.size());
  }
  const Compact compact = blocking.shape(0).compact;
  if (compact != Compact::kNone && op.main.weight->compact.scales != nullptr) {
    packed.scales = op.main.weight->compact.scales->values();
    packed.scales.resize(blocking.count() * Blocking::kMaxColumns);
  }
  parallel_for(threads_, blocking.count(), [&](int64_t block, int /*worker*/) {
    const graph::Range outputs = blocking.outputs(block);
    const BlockShape shape = blocking.shape(block);
    const int64_t row_bytes = gemm.row_bytes(shape);
    std::vector<std::byte> dense(shape.outputs * row_bytes);
    const auto read = [&](const graph::WeightSource& weight, int64_t first_row) {
      std::byte* const out = &dense[first_row * row_bytes];
      if (compact != Compact::kNone) return weight.compact.read(outputs.begin, outputs.size, out);
      convert(weight, outputs, {{out, type}, outputs.size, shape.depth, row_bytes / bytes_of(type)},
              gemm.quantizer(), packed, block * Blocking::kMaxColumns + first_row);
    };
    read(*op.main.weight, 0);
    if (op.factor.weight != nullptr) read(*op.factor.weight, shape.outputs / 2);
    gemm.pack(dense.data(), shape, packed.block(block));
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
    for (const auto& [gemm, by_factor] : entry.second) {
      for (const auto& [factor, weights] : by_factor) bytes_ -= weights.memory.size();
    }
    return true;
  });
}

}  // namespace percepta::backends::cpu
