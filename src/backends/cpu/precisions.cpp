#include "backends/cpu/precisions.h"

#include "base/isa.h"

namespace percepta::backends::cpu {
namespace {

constexpr std::array kKernels{
    PrecisionKernels{.precision = Precision::kF32,
                     .is_native = [] { return true; },
                     .storage = [] { return Precision::kF32; },
                     .gemm = f32_gemm,
                     .attention = float_attention},
    PrecisionKernels{.precision = Precision::kBf16,
                     .is_native = [] { return active_isa() >= Isa::kAvx512Bf16; },
                     .storage = [] { return Precision::kBf16; },
                     .gemm = bf16_gemm,
                     .amx_gemm = amx_bf16_gemm,
                     .attention = float_attention},
    PrecisionKernels{.precision = Precision::kInt8,
                     .is_native = [] { return has_int8_dot() || active_isa() >= Isa::kAvx2; },
                     .storage = fastest_float_precision,
                     .gemm = int8_gemm,
                     .amx_gemm = amx_int8_gemm,
                     .quantizer = int8_quantizer,
                     .attention = int8_attention},
};
static_assert(std::ranges::equal(kKernels, graph::kPrecisions, {}, &PrecisionKernels::precision,
                                 &graph::PrecisionInfo::precision),
              "each precision needs its kernels");

}  // namespace

const PrecisionKernels& kernels_of(Precision precision) {
  return *std::ranges::find(kKernels, precision, &PrecisionKernels::precision);
}

Precision fastest_float_precision() {
  return kernels_of(Precision::kBf16).is_native() ? Precision::kBf16 : Precision::kF32;
}

}  // namespace percepta::backends::cpu
