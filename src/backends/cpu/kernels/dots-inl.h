// One step of a product of floats: sum += a · b over the elements of each word.
#if defined(PERCEPTA_DOTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_DOTS_INL
#undef PERCEPTA_DOTS_INL
#else
#define PERCEPTA_DOTS_INL
#endif

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

/// How a register tile takes a dot.
struct OneWord {
  static constexpr int kStepWords = 1;
  /// Six rows of sums, a row of the panel and a broadcast fill 29 of 32 registers, or 15 of 16. A
  /// step of two words needs twice the operands, which leaves room for fewer.
  static constexpr int kTileRows = 6;
  /// The most words of depth that a panel has, which should stay in L1 while all rows pass it.
  static constexpr int64_t kMaxKBlock = 256;
  /// Whether it multiplies two rows by two columns at once. See `MatrixTile`.
  static constexpr bool kIsMatrix = false;
  /// Whether each step's words of `b` are followed by a word of multipliers.
  static constexpr bool kHasMultipliers = false;
  /// In a linear, a row of integers is cut into runs of so many words, each with its own scale. The
  /// last run may be shorter. Shorter runs are more accurate, and slower. Floats have no runs.
  static constexpr int64_t kRunWords = 0;
};

struct F32Dot : OneWord {
  using Element = float;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX2
    // Left to choose, GCC moves the sums from register to register in an unrolled loop.
    asm("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
    return sum;
#else
    return hn::MulAdd(floats_of(a), floats_of(b), sum);
#endif
  }
};

/// For CPUs without the instruction. It saves memory, but no time.
struct EmulatedBf16Dot : OneWord {
  using Element = Bf16;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    sum = F32Dot::add(sum, upper_halves(a), upper_halves(b));
    return F32Dot::add(sum, hn::ShiftLeft<16>(a), hn::ShiftLeft<16>(b));
  }
};

#if HWY_TARGET == HWY_AVX3
/// In assembly, since the intrinsic would need a target of its own, which Highway 1.0 lacks.
struct NativeBf16Dot : OneWord {
  using Element = Bf16;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#elif PERCEPTA_ARM64
struct NativeBf16Dot : OneWord {
  using Element = Bf16;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    asm(PERCEPTA_ARM_EXTENSIONS "bfdot %0.4s, %1.8h, %2.8h"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
};
#else
using NativeBf16Dot = EmulatedBf16Dot;
#endif

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
