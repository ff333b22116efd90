#include "backends/cuda/weights.h"

#include "base/numbers.h"
#include "graph/tables.h"

namespace percepta::backends::cuda {

Matrix WeightStore::plain(const graph::Weight& weight, bool is_bf16) {
  return weight != nullptr ? copy_of(weight, nullptr, is_bf16, Padding::kNone) : Matrix{};
}

Matrix WeightStore::padded(const graph::Weight& weight, const graph::Weight& factor, bool is_bf16) {
  return copy_of(weight, factor, is_bf16, Padding::kForProduct);
}

Matrix WeightStore::padded_bias(const graph::Weight& bias, bool is_bf16) {
  return bias != nullptr ? copy_of(bias, nullptr, is_bf16, Padding::kColumns) : Matrix{};
}

Matrix WeightStore::copy_of(const graph::Weight& weight, const graph::Weight& factor, bool is_bf16,
                            Padding padding) {
  const bool is_for_product = padding == Padding::kForProduct;
  const int64_t rows = round_up(weight->rows, is_for_product ? kProductMultiple : 1);
  const int64_t columns =
      round_up(weight->columns, padding == Padding::kNone ? 1 : kProductMultiple);
  const int64_t stride = is_for_product ? product_stride(columns) : columns;
  Matrix matrix{nullptr, is_bf16, factor != nullptr ? 2 * rows : rows, static_cast<int>(columns),
                stride};
  for (auto [entry, end] = copies_.equal_range(weight); entry != end; ++entry) {
    const Matrix& kept = entry->second.matrix;
    if (entry->second.factor == factor.get() && kept.is_bf16 == is_bf16 &&
        kept.rows == matrix.rows && kept.columns == columns && kept.stride == stride) {
      return kept;
    }
  }

  const int64_t row_bytes = stride * matrix.value_bytes();
  std::vector<std::byte> stored(matrix.rows * row_bytes);
  const auto place = [&](const graph::WeightSource& source, int64_t first_row) {
    read_rows(source, is_bf16 ? graph::Type::kBf16 : graph::Type::kF32,
              &stored[first_row * row_bytes], stride, threads_);
  };
  place(*weight, 0);
  if (factor != nullptr) place(*factor, rows);
  DeviceMemory memory = uploaded(stored);
  matrix.data = memory.data();
  copies_.emplace(weight, Copy{factor.get(), matrix, std::move(memory)});
  bytes_ += std::ssize(stored);
  return matrix;
}

void WeightStore::sweep() {
  std::erase_if(copies_, [&](const auto& entry) {
    if (entry.first.expired()) bytes_ -= entry.second.memory.size();
    return entry.first.expired();
  });
}

}  // namespace percepta::backends::cuda
