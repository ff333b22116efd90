#include "backends/cpu/gemm.h"

#include "base/numbers.h"

namespace percepta::backends::cpu {
namespace {

const GemmKernels* amx_kernels(Precision precision) {
  const auto find = kernels_of(precision).amx_gemm;
  return find != nullptr ? find() : nullptr;
}

const Quantizer* quantizer_of(Precision precision) {
  const auto find = kernels_of(precision).quantizer;
  return find != nullptr ? &find() : nullptr;
}

int64_t amx_row_bytes(int64_t depth, Type operands) {
  return round_up(depth * bytes_of(operands), kAmxStepBytes);
}

}  // namespace

Gemm::Gemm(Precision precision)
    : uses_amx_(amx_kernels(precision) != nullptr),
      kernels_(uses_amx_ ? *amx_kernels(precision) : kernels_of(precision).gemm()),
      operands_(info_of(precision).operands),
      quantizer_(quantizer_of(precision)) {}

int64_t Gemm::row_bytes(BlockShape shape) const {
  return quantizer_ != nullptr ? quantizer_->weights.bytes(shape.depth)
                               : bytes_of(shape.compact, operands_, shape.depth);
}

int64_t Gemm::packed_bytes(BlockShape shape) const {
  return shape.outputs * (uses_amx_ ? amx_row_bytes(shape.depth, operands_) : row_bytes(shape));
}

int64_t Gemm::scratch_bytes(int64_t rows) const {
  return kernels_.scratch_bytes != nullptr ? kernels_.scratch_bytes(rows) : 0;
}

RowBlocks Gemm::row_blocks(int64_t rows, int64_t depth) const {
  if (!uses_amx_) return {};
  // Memory keeps up with AMX only if each weight serves many rows, and those rows stay in L2:
  // whole, or two K blocks of them beside their sums.
  constexpr int64_t kCacheBytes = 1300 << 10;
  constexpr int64_t kLongRows = 320;
  const int64_t bytes = amx_row_bytes(depth, operands_);
  const int64_t most =
      bytes <= kAmxWholeRowBytes ? kCacheBytes / std::max<int64_t>(bytes, 1024) : kLongRows;
  return {round_up(ceil_div(rows, ceil_div(rows, most)), kAmxSide), 4 * kAmxSide, kAmxSide};
}

}  // namespace percepta::backends::cpu
