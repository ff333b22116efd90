#pragma once

#include "backends/cpu/kernels/kernels.h"

namespace percepta::backends::cpu {

/// What the CPU runs in one precision.
struct PrecisionKernels {
  Precision precision;
  /// Whether the active instruction set multiplies it. Otherwise it is emulated.
  bool (*is_native)();
  /// The precision in which activations are stored, and in which the products run that do not suit
  /// this one.
  Precision (*storage)();
  const GemmKernels& (*gemm)();
  const GemmKernels* (*amx_gemm)() = nullptr;
  /// For a precision of integers: what makes them of the stored activations and of the weights.
  const Quantizer& (*quantizer)() = nullptr;
  const AttentionKernels* (*quantized_attention)(Type stored) = nullptr;
};

const PrecisionKernels& kernels_of(Precision precision);

/// The fastest of the precisions that are at least as accurate as bf16.
Precision fastest_accurate_precision();

}  // namespace percepta::backends::cpu
