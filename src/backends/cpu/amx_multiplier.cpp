#include "backends/cpu/multiplier.h"
#include "base/numbers.h"

namespace percepta::backends::cpu {
namespace {

class AmxMultiplier : public Multiplier {
 public:
  AmxMultiplier(Precision precision, const ProductKernels& kernels)
      : Multiplier(precision), kernels_(kernels) {}

  std::string_view name() const override { return "matrix tiles"; }
  bool finishes() const override { return true; }
  bool likes_spread_rows() const override { return true; }
  /// Memory keeps up only if each weight serves many rows, and those stay in the second cache:
  /// whole, or two stretches of them beside their sums.
  RowBlocks row_blocks(int64_t rows, int64_t depth) const override {
    constexpr int64_t kCacheBytes = 1300 << 10;
    constexpr int64_t kLongRows = 320;
    const int64_t row_bytes = round_up(depth * bytes_of(operands()), kAmxStepBytes);
    const int64_t most = row_bytes <= kAmxWholeRowBytes
                             ? kCacheBytes / std::max<int64_t>(row_bytes, 1024)
                             : kLongRows;
    return {round_up(ceil_div(rows, ceil_div(rows, most)), kAmxSide), 4 * kAmxSide};
  }
  int64_t packed_bytes(BlockShape shape) const override {
    return shape.outputs * round_up(shape.depth * bytes_of(operands()), kAmxStepBytes);
  }
  void pack(const std::byte* weights, BlockShape shape, std::byte* packed) const override {
    kernels_.pack(weights, shape, operands(), packed);
  }
  Multiply prepare(int64_t /*rows*/, BlockShape /*shape*/) const override {
    return kernels_.multiply;
  }

 private:
  const ProductKernels& kernels_;
};

}  // namespace

std::unique_ptr<Multiplier> make_amx_multiplier(Precision precision) {
  const ProductKernels* const kernels = amx_product_kernels(precision);
  return kernels != nullptr ? std::make_unique<AmxMultiplier>(precision, *kernels) : nullptr;
}

}  // namespace percepta::backends::cpu
