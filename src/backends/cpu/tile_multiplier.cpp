#include "backends/cpu/multiplier.h"

namespace percepta::backends::cpu {
namespace {

class TileMultiplier : public Multiplier {
 public:
  explicit TileMultiplier(Precision precision)
      : Multiplier(precision), kernels_(product_kernels(precision)) {}

  std::string_view name() const override { return "register tiles"; }
  int64_t packed_bytes(BlockShape shape) const override {
    return shape.outputs * shape.depth * bytes_of(operands());
  }
  void pack(const Matrix& weights, std::byte* packed) const override {
    kernels_.pack(weights, packed);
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
