#pragma once

#include <string_view>

#include "backends/cpu/linear_tasks.h"
#include "backends/cpu/precisions.h"

namespace percepta::backends::cpu {

/// The matrix product of one precision: on AMX's tiles where they take that precision, else on
/// tiles of vector registers. Each product runs on the calling thread alone. The back end does the
/// threading, so that an epilogue finds its sums still in the cache.
class Gemm {
 public:
  explicit Gemm(Precision precision);

  const GemmKernels& kernels() const { return kernels_; }
  Type operands() const { return operands_; }
  /// Null unless the operands are integers.
  const Quantizer* quantizer() const { return quantizer_; }
  /// AMX's kernels apply a product's epilogue themselves, and are faster on rows that have
  /// `graph::spread_stride`. The other kernels are given dense rows.
  bool uses_amx() const { return uses_amx_; }
  std::string_view name() const { return uses_amx_ ? "matrix tiles" : "register tiles"; }
  /// Whether weights may stay in the compact form of their file.
  bool takes_compact() const { return operands_ == Type::kF32; }

  /// The size of one output's weights, before they are packed.
  int64_t row_bytes(BlockShape shape) const;
  int64_t packed_bytes(BlockShape shape) const;
  /// The scratch memory that a product of `rows` rows needs.
  int64_t scratch_bytes(int64_t rows) const;
  /// How a linear of this size is best divided into blocks of rows.
  RowBlocks row_blocks(int64_t rows, int64_t depth) const;

 private:
  bool uses_amx_;
  const GemmKernels& kernels_;
  Type operands_;
  const Quantizer* quantizer_;
};

}  // namespace percepta::backends::cpu
