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

PackedWeights allocate(const graph::Linear& op, const Gemm& gemm) {
  const Blocking blocking(op, gemm);
  const int64_t last = blocking.count() - 1;
  PackedWeights packed{.block_bytes = round_up(gemm.packed_bytes(blocking.shape(0)), 64)};
  packed.memory = Buffer(last * packed.block_bytes + gemm.packed_bytes(blocking.shape(last)));
  if (gemm.quantizer() != nullptr) {
    packed.scales.resize(blocking.count() * Blocking::kMaxColumns);
    packed.offsets.resize(packed.scales.size());
  }
  if (blocking.shape(0).compact != Compact::kNone && op.main.weight->compact.scales != nullptr) {
    packed.scales = op.main.weight->compact.scales->values();
    packed.scales.resize(blocking.count() * Blocking::kMaxColumns);
  }
  return packed;
}

/// Packs blocks on one thread, with memory that it keeps from one to the next.
class Packer {
 public:
  void pack(const graph::Linear& op, const Gemm& gemm, int64_t block, PackedWeights& packed) {
    const Blocking blocking(op, gemm);
    const graph::Range outputs = blocking.outputs(block);
    const BlockShape shape = blocking.shape(block);
    const int64_t row_bytes = gemm.row_bytes(shape);
    const int64_t part_rows = shape.outputs / (op.factor.weight != nullptr ? 2 : 1);
    grow(dense_, shape.outputs * row_bytes);
    const auto read = [&](const graph::WeightSource& weight, int64_t first_row) {
      std::byte* const out = &dense_[first_row * row_bytes];
      std::fill(out + outputs.size * row_bytes, out + part_rows * row_bytes, std::byte{0});
      if (shape.compact != Compact::kNone)
        return weight.compact.read(outputs.begin, outputs.size, out);
      const Matrix rows{
          {out, gemm.operands()}, outputs.size, shape.depth, row_bytes / bytes_of(gemm.operands())};
      convert(weight, outputs, rows, gemm.quantizer(), packed,
              block * Blocking::kMaxColumns + first_row);
    };
    read(*op.main.weight, 0);
    if (op.factor.weight != nullptr) read(*op.factor.weight, part_rows);
    gemm.kernels().pack(dense_.data(), shape, gemm.operands(), packed.block(block));
  }

 private:
  template <class T>
  static void grow(std::vector<T>& memory, int64_t size) {
    memory.resize(std::max<size_t>(memory.size(), size));
  }

  /// Writes some rows of a weight in the operands' type. If they are quantized, each has a scale
  /// and an offset, which go to `packed` from `first_column` on.
  void convert(const graph::WeightSource& weight, graph::Range rows, const Matrix& out,
               const Quantizer* quantizer, PackedWeights& packed, int64_t first_column) {
    // Few, so that they are converted while still in the cache.
    constexpr int64_t kRowsAtOnce = 32;
    grow(values_, kRowsAtOnce * weight.columns);
    grow(scratch_, out.columns);
    for (int64_t r = 0; r < rows.size; ++r) {
      if (r % kRowsAtOnce == 0)
        weight.read(rows.begin + r, std::min(kRowsAtOnce, rows.size - r), values_.data());
      const float* const from = &values_[r % kRowsAtOnce * weight.columns];
      const Row to = out.row(r);
      if (quantizer == nullptr) {
        row_kernels().copy(from, to, weight.columns);
        std::fill((to + weight.columns).data, (to + out.columns).data, std::byte{0});
        continue;
      }
      const auto [scale, offset] =
          quantizer->weights.quantize(from, weight.columns, scratch_.data(), to.data);
      packed.scales[first_column + r] = scale;
      packed.offsets[first_column + r] = offset;
    }
  }

  std::vector<std::byte> dense_;
  std::vector<float> values_;
  std::vector<float> scratch_;
};

}  // namespace

Blocking::Blocking(const graph::Linear& op, const Gemm& gemm)
    : outputs_(op.main.weight->rows),
      parts_(op.factor.weight != nullptr ? 2 : 1),
      multiple_(gemm.kernels().output_multiple),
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
  return {round_up(outputs(block).size, multiple_) * parts_, depth_, compact_};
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
    found = by_factor.emplace(op.factor.weight, allocate(op, gemm)).first;
    bytes_ += found->second.memory.size();
  }
  if (!found->second.is_filled) unfilled_[&found->second] = {&op, &gemm};
  return found->second;
}

void WeightStore::fill() {
  std::vector<std::pair<PackedWeights*, int64_t>> blocks;
  for (const auto& [packed, source] : unfilled_) {
    for (int64_t block = 0; block < Blocking(*source.first, *source.second).count(); ++block)
      blocks.emplace_back(packed, block);
  }
  std::vector<Packer> packers(threads_);
  parallel_for(threads_, std::ssize(blocks), [&](int64_t index, int worker) {
    const auto [packed, block] = blocks[index];
    const auto [op, gemm] = unfilled_.at(packed);
    packers[worker].pack(*op, *gemm, block, *packed);
  });
  for (const auto& [packed, source] : unfilled_) packed->is_filled = true;
}

void WeightStore::sweep() {
  unfilled_.clear();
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
