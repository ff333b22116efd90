// Tells Highway which instruction sets to compile for. It must come before Highway's headers.
#pragma once

#include "base/isa.h"

#ifdef __x86_64__
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_EMU128 | HWY_SCALAR))
// The generic kernels compile sooner as scalar code than on emulated vectors.
#define HWY_BROKEN_EMU128 1
#else
// Register tiles need vectors whose length the compiler knows.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#define HWY_COMPILE_ONLY_STATIC
#endif

// These ask about the instruction set that is being compiled.
#define PERCEPTA_X86 (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
// Later versions of Highway have several targets for NEON, of which the compiler's flags choose
// one.
#define PERCEPTA_ARM64 (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_EMU128 && HWY_TARGET != HWY_SCALAR)

/// Lets the assembler take what the compiler's flags do not promise.
#define PERCEPTA_ARM_EXTENSIONS ".arch armv8.2-a+crypto+dotprod+i8mm+bf16\n"

namespace percepta::backends::cpu {

/// A version is null if the compiler's own flags already imply a better one.
template <class Function>
Function for_active_isa(Function baseline, std::type_identity_t<Function> avx2,
                        std::type_identity_t<Function> avx512) {
  if (active_isa() >= Isa::kAvx512 && avx512 != nullptr) return avx512;
  if (active_isa() >= Isa::kAvx2 && avx2 != nullptr) return avx2;
  return baseline;
}

}  // namespace percepta::backends::cpu

#define PERCEPTA_DISPATCH(function)                                         \
  for_active_isa(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                 HWY_CHOOSE_AVX3(function))

/// For a lambda that handles vectors.
#define PERCEPTA_LAMBDA HWY_ATTR PERCEPTA_INLINE

/// Unrolls the next loop completely, so that the arrays that it indexes can live in registers. The
/// loop's count must be a constant.
#define PERCEPTA_UNROLL _Pragma("GCC unroll 16")
