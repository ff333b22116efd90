#include "backends/cpu/multiplier.h"

namespace percepta::backends::cpu {
namespace {

class TileMultiplier : public Multiplier {
 public:
  explicit TileMultiplier(Precision precision)
      : Multiplier(precision), kernels_(product_kernels(precision)) {}

  std::string_view name() const override { return "register tiles"; }
  bool takes_compact() const override { return operands() == Type::kF32; }
  int64_t packed_bytes(BlockShape shape) const override {
    return shape.outputs * bytes_of(shape.compact, operands(), shape.depth);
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

std::unique_ptr<Multiplier> make_tile_multiplier(Precision precision) {
  return std::make_unique<TileMultiplier>(precision);
}

}  // namespace percepta::backends::cpu
