#include "backends/cpu/gemm.h"
#include "base/numbers.h"

namespace percepta::backends::cpu {
namespace {

const GemmKernels* amx_kernels(Precision precision) {
  const auto find = kernels_of(precision).amx_gemm;
  return find != nullptr ? find() : nullptr;
}

class TileGemm : public Gemm {
 public:
  explicit TileGemm(Precision precision) : Gemm(precision), kernels_(tile_kernels(precision)) {}

  std::string_view name() const override { return "register tiles"; }
  bool takes_compact() const override { return operands() == Type::kF32; }
  int64_t output_multiple() const override { return kernels_.output_multiple; }
  int64_t scratch_bytes(int64_t rows) const override {
    return kernels_.scratch_bytes != nullptr ? kernels_.scratch_bytes(rows) : 0;
  }
  int64_t packed_bytes(BlockShape shape) const override { return shape.outputs * row_bytes(shape); }
  void pack(const std::byte* weights, BlockShape shape, std::byte* packed) const override {
    kernels_.pack(weights, shape, operands(), packed);
  }
  Multiply prepare(int64_t /*rows*/, BlockShape /*shape*/) const override {
    return kernels_.multiply;
  }

 private:
  const GemmKernels& kernels_;
};

class AmxGemm : public TileGemm {
 public:
  using TileGemm::TileGemm;

  std::string_view name() const override { return "matrix tiles"; }
  bool finishes() const override { return true; }
  bool likes_spread_rows() const override { return true; }
  /// Memory keeps up only if each weight serves many rows, and those stay in L2: whole, or two K
  /// blocks of them beside their sums.
  RowBlocks row_blocks(int64_t rows, int64_t depth) const override {
    constexpr int64_t kCacheBytes = 1300 << 10;
    constexpr int64_t kLongRows = 320;
    const int64_t bytes = round_up(depth * bytes_of(operands()), kAmxStepBytes);
    const int64_t most =
        bytes <= kAmxWholeRowBytes ? kCacheBytes / std::max<int64_t>(bytes, 1024) : kLongRows;
    return {round_up(ceil_div(rows, ceil_div(rows, most)), kAmxSide), 4 * kAmxSide};
  }
  int64_t packed_bytes(BlockShape shape) const override {
    return shape.outputs * round_up(shape.depth * bytes_of(operands()), kAmxStepBytes);
  }
};

}  // namespace

const GemmKernels& tile_kernels(Precision precision) {
  const GemmKernels* const amx = amx_kernels(precision);
  return amx != nullptr ? *amx : kernels_of(precision).gemm();
}

std::unique_ptr<Gemm> make_tile_gemm(Precision precision) {
  if (amx_kernels(precision) != nullptr) return std::make_unique<AmxGemm>(precision);
  return std::make_unique<TileGemm>(precision);
}

}  // namespace percepta::backends::cpu
