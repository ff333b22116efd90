#include "backends/cpu/precisions.h"

#include "base/isa.h"

namespace percepta::backends::cpu {
namespace {

Precision default_storage() { return kernels_of(fastest_accurate_precision()).storage(); }

constexpr std::array kKernels{
    PrecisionKernels{.precision = Precision::kF32,
                     .is_native = [] { return true; },
                     .storage = [] { return Precision::kF32; },
                     .gemm = f32_gemm},
    PrecisionKernels{.precision = Precision::kBf16,
                     .is_native = has_bf16_dot,
                     .storage = [] { return Precision::kBf16; },
                     .gemm = bf16_gemm,
                     .amx_gemm = amx_bf16_gemm},
    PrecisionKernels{.precision = Precision::kInt8,
                     .is_native = [] { return has_integer_dot() || active_isa() >= Isa::kAvx2; },
                     .storage = default_storage,
                     .gemm = int8_gemm,
                     .amx_gemm = amx_int8_gemm,
                     .quantizer = int8_quantizer,
                     .quantized_attention = int8_attention},
    PrecisionKernels{.precision = Precision::kInt16,
                     .is_native = [] { return active_isa() >= Isa::kAvx2; },
                     .storage = [] { return Precision::kF32; },
                     .gemm = int16_gemm,
                     .quantizer = int16_quantizer,
                     .quantized_attention = int16_attention},
};
static_assert(std::ranges::equal(kKernels, graph::kPrecisions, {}, &PrecisionKernels::precision,
                                 &graph::PrecisionInfo::precision),
              "each precision needs its kernels");

}  // namespace

const PrecisionKernels& kernels_of(Precision precision) {
  return *std::ranges::find(kKernels, precision, &PrecisionKernels::precision);
}

Precision fastest_accurate_precision() {
  if (active_isa() != Isa::kAmx && kernels_of(Precision::kInt16).is_native())
    return Precision::kInt16;
  return has_bf16_dot() ? Precision::kBf16 : Precision::kF32;
}

}  // namespace percepta::backends::cpu
