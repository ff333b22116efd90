// One step of a product in each precision: sum += a · b over the elements of each word.
#if defined(PERCEPTA_DOTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_DOTS_INL
#undef PERCEPTA_DOTS_INL
#else
#define PERCEPTA_DOTS_INL
#endif

#include "backends/cpu/kernels/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

struct F32Dot {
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
struct EmulatedBf16Dot {
  using Element = Bf16;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    sum = F32Dot::add(sum, upper_halves(a), upper_halves(b));
    return F32Dot::add(sum, hn::ShiftLeft<16>(a), hn::ShiftLeft<16>(b));
  }
};

#if HWY_TARGET == HWY_AVX3
/// In assembly, since the intrinsic would need a target of its own, which Highway 1.0 lacks.
struct NativeBf16Dot {
  using Element = Bf16;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#else
using NativeBf16Dot = EmulatedBf16Dot;
#endif

/// In int8 the sums are integers, in the bits of floats. This is for CPUs without the instruction.
struct EmulatedInt8Dot {
  using Element = int8_t;
  static constexpr int kOffset = 0;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    Ints total = ints_of(sum);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
    constexpr hn::ScalableTag<int16_t> kPairs;
    const auto odd = [&](Words bytes) PERCEPTA_LAMBDA {
      return hn::ShiftRight<8>(hn::BitCast(kPairs, bytes)).raw;
    };
    const auto even = [&](Words bytes) PERCEPTA_LAMBDA { return odd(hn::ShiftLeft<8>(bytes)); };
#if HWY_TARGET == HWY_AVX3
    total += Ints{_mm512_madd_epi16(odd(a), odd(b))} + Ints{_mm512_madd_epi16(even(a), even(b))};
#else
    total += Ints{_mm256_madd_epi16(odd(a), odd(b))} + Ints{_mm256_madd_epi16(even(a), even(b))};
#endif
#else
    for (int shift = 0; shift < 32; shift += 8) {
      const auto byte = [&](Words bytes) PERCEPTA_LAMBDA {
        return hn::ShiftRight<24>(hn::BitCast(kInts, hn::ShiftLeftSame(bytes, shift)));
      };
      total += byte(a) * byte(b);
    }
#endif
    return hn::BitCast(kFloats, total);
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
/// The broadcast bytes are unsigned, and so have an offset added.
struct NativeInt8Dot {
  using Element = int8_t;
  static constexpr int kOffset = 128;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
};
#elif HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
struct NativeInt8Dot {
  using Element = int8_t;
  static constexpr int kOffset = 0;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
};
#else
using NativeInt8Dot = EmulatedInt8Dot;
#endif

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
