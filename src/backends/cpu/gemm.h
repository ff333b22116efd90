#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "backends/cpu/linear_tasks.h"
#include "backends/cpu/precisions.h"

namespace percepta::backends::cpu {

/// Multiplies blocks of rows by blocks of weights, each product on the calling thread alone. The
/// back end does the threading, so that an epilogue finds its sums still in the cache.
class Gemm {
 public:
  using Multiply = std::function<void(const Product&)>;

  explicit Gemm(Precision precision)
      : operands_(info_of(precision).operands),
        quantizer_(kernels_of(precision).quantizer != nullptr ? &kernels_of(precision).quantizer()
                                                              : nullptr) {}
  virtual ~Gemm() = default;

  Type operands() const { return operands_; }
  /// Null unless the operands are integers.
  const Quantizer* quantizer() const { return quantizer_; }
  /// Of one output's weights, before they are packed.
  int64_t row_bytes(BlockShape shape) const {
    return quantizer_ != nullptr ? quantizer_->weights.bytes(shape.depth)
                                 : bytes_of(shape.compact, operands_, shape.depth);
  }
  virtual std::string_view name() const = 0;
  /// Whether a block's shape may name a compact form.
  virtual bool takes_compact() const { return false; }
  /// Whether it applies a product's epilogue itself.
  virtual bool finishes() const { return false; }
  /// Whether it is faster on rows with `graph::spread_stride`. The others are given dense rows.
  virtual bool likes_spread_rows() const { return false; }
  virtual RowBlocks row_blocks(int64_t /*rows*/, int64_t /*depth*/) const { return {}; }
  virtual int64_t output_multiple() const { return kOutputMultiple; }
  /// For a product of so many rows.
  virtual int64_t scratch_bytes(int64_t /*rows*/) const { return 0; }
  virtual int64_t packed_bytes(BlockShape shape) const = 0;
  /// `weights` has one dense row for each output, in the block's form.
  virtual void pack(const std::byte* weights, BlockShape shape, std::byte* packed) const = 0;
  /// For products of `rows` rows, into dense sums.
  virtual Multiply prepare(int64_t rows, BlockShape shape) const = 0;

 private:
  Type operands_;
  const Quantizer* quantizer_;
};

/// On AMX's tiles where they take the precision, else on tiles of vector registers.
std::unique_ptr<Gemm> make_tile_gemm(Precision precision);
const GemmKernels& tile_kernels(Precision precision);

/// Null if oneDNN has no kernel of that precision for the active instruction set.
std::unique_ptr<Gemm> make_onednn_gemm(Precision precision);

}  // namespace percepta::backends::cpu
