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

// In int8 the sums are integers, in the bits of floats. The bytes of `a` have `kOffset` added, and
// two neighbouring bytes of `b` may add up to `kLargestPair`.
inline constexpr int kAnyPair = 2 * 127;

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
struct NativeInt8Dot {
  using Element = int8_t;
  static constexpr int kOffset = 128;
  static constexpr int kLargestPair = kAnyPair;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
};

/// Without VNNI, pairs of products are summed in 16 bits, which hold 255 · 128.
struct PlainInt8Dot {
  using Element = int8_t;
  static constexpr int kOffset = 128;
  static constexpr int kLargestPair = 128;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3
    __m512i pairs;
    asm("vpmaddubsw %3, %2, %1\n vpmaddwd %4, %1, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(pairs)
        : "v"(a.raw), "v"(b.raw), "v"(_mm512_set1_epi16(1)));
#else
    // A tile leaves no register for these.
    static constexpr __v16hi kOnes{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    __m256i pairs;
    asm("vpmaddubsw %3, %2, %1\n vpmaddwd %4, %1, %1\n vpaddd %1, %0, %0"
        : "+x"(sum.raw), "=&x"(pairs)
        : "x"(a.raw), "x"(b.raw), "m"(kOnes));
#endif
    return sum;
  }
};
#else
/// For CPUs without the instruction. It saves memory, but no time.
struct PlainInt8Dot {
  using Element = int8_t;
  static constexpr int kOffset = 0;
  static constexpr int kLargestPair = kAnyPair;
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    Ints total = ints_of(sum);
#if HWY_TARGET == HWY_SCALAR
    // With GCC 16, the shifts below give wrong sums as scalar code.
    const auto left = std::bit_cast<std::array<int8_t, 4> >(a.raw);
    const auto right = std::bit_cast<std::array<int8_t, 4> >(b.raw);
    total.raw += left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3];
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

#if HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64
struct NativeInt8Dot : PlainInt8Dot {
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
};
#else
using NativeInt8Dot = PlainInt8Dot;
#endif
#endif

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
