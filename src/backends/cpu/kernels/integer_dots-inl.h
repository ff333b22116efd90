// One step of a product of integers. The sums are integers too, in the bits of floats, and may wrap
// on their way. A native dot is one instruction, and a plain one is for CPUs that lack it.
#if defined(PERCEPTA_INTEGER_DOTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PERCEPTA_INTEGER_DOTS_INL
#undef PERCEPTA_INTEGER_DOTS_INL
#else
#define PERCEPTA_INTEGER_DOTS_INL
#endif

#include "backends/cpu/kernels/dots-inl.h"

HWY_BEFORE_NAMESPACE();
namespace percepta::backends::cpu::HWY_NAMESPACE {

struct IntegerDot : OneWord {
  /// What the elements of `a` have added.
  static constexpr int kOffset = 0;
  /// Whether a sum also gets the `own_terms` of each side, which its user takes away.
  static constexpr bool kAddsOwnTerms = false;
  /// The sums in the first so many columns of a tile get none.
  static constexpr int64_t kDirectColumns = 0;
  static constexpr bool kRowsHaveOrigins = false;
  static constexpr bool kWeightsHaveOrigins = false;
};

struct Int8Dot : IntegerDot {
  using Element = int8_t;
  static constexpr int kLargest = 127;
  static constexpr int kOffset = PERCEPTA_X86 ? 128 : 0;
  static constexpr bool kWeightsHaveOrigins = kOffset != 0;
  static constexpr int64_t kRunWords = 32;
};

struct Int16Dot : IntegerDot {
  using Element = int16_t;
  static constexpr int kLargest = 32767;
  static constexpr int64_t kRunWords = 128;
};

/// The size of a linear's row of activations. Each run is followed by its scale, and then perhaps
/// by its origin: the value from which a sum starts, to cancel what is not a product.
template <class Dot>
constexpr int64_t with_scales(int64_t words) {
  if constexpr (Dot::kRunWords == 0) {
    return words;
  } else {
    return words + ceil_div(words, Dot::kRunWords) * (Dot::kRowsHaveOrigins ? 2 : 1);
  }
}

template <class Dot>
constexpr int64_t with_multipliers(int64_t words) {
  return Dot::kHasMultipliers ? words + words / Dot::kStepWords : words;
}

/// The size of a row of integer weights. Each run is followed by its scale, and perhaps preceded by
/// its origin.
template <class Dot>
constexpr int64_t weight_words(int64_t words) {
  return with_multipliers<Dot>(words) +
         ceil_div(words, Dot::kRunWords) * (Dot::kWeightsHaveOrigins ? 2 : 1);
}

#if PERCEPTA_X86
#if HWY_TARGET == HWY_AVX3
#define PERCEPTA_VEX
#else
#define PERCEPTA_VEX "%{vex%} "
#endif

struct NativeInt8Dot : Int8Dot {
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    asm(PERCEPTA_VEX "vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};

struct NativeInt16Dot : Int16Dot {
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    asm(PERCEPTA_VEX "vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
};
#undef PERCEPTA_VEX

/// Sums quads of products in 16 bits, which hold 255 · 128. A quad is two neighbours, and the two
/// that are a word further on. What the weights lose in range they regain from a multiplier for
/// each quad, by which widening multiplies at no cost.
struct QuadInt8Dot : Int8Dot {
  static constexpr int kStepWords = 2;
  static constexpr int kTileRows = 4;
  static constexpr bool kHasMultipliers = true;
  static HWY_INLINE Floats add(Floats sum, Words a0, Words a1, Words b0, Words b1,
                               const Word* multipliers) {
    Words first;
    Words second;
    asm("vpmaddubsw %5, %3, %1\n vpmaddubsw %6, %4, %2\n vpaddw %2, %1, %1\n"
        "vpmaddwd %7, %1, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(first.raw), "=&v"(second.raw)
        : "v"(a0.raw), "v"(a1.raw), "v"(b0.raw), "v"(b1.raw),
          "m"(*reinterpret_cast<const std::array<Word, kLanes>*>(multipliers)));
    return sum;
  }
};

/// Winograd's inner product: (a₀ + b₁)(a₁ + b₀) = a₀b₀ + a₁b₁ + a₀a₁ + b₀b₁. It trades half of the
/// multiplications for additions, which every CPU has more units for, and costs a bit of range.
struct PlainInt16Dot : Int16Dot {
  static constexpr int kStepWords = 2;
  static constexpr int kTileRows = 4;
  static constexpr int kLargest = 16383;
  static constexpr bool kAddsOwnTerms = true;
  static HWY_INLINE Floats add(Floats sum, Words a0, Words a1, Words b0, Words b1) {
    Words first;
    Words second;
    asm("vpaddw %6, %3, %1\n vpaddw %5, %4, %2\n vpmaddwd %2, %1, %1\n vpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(first.raw), "=&v"(second.raw)
        : "v"(a0.raw), "v"(a1.raw), "v"(b0.raw), "v"(b1.raw));
    return sum;
  }

  /// The same for two vectors of sums. Zen 3 is a few percent faster with them interleaved.
  static HWY_INLINE void add_to_row(Floats (&sums)[2], Words a0, Words a1, const Words (&b)[2][2]) {
    Words first;
    Words second;
    asm("vpaddw %8, %2, %4\n vpaddw %6, %3, %5\n vpaddw %9, %2, %2\n vpaddw %7, %3, %3\n"
        "vpmaddwd %5, %4, %4\n vpmaddwd %3, %2, %2\n vpaddd %4, %0, %0\n vpaddd %2, %1, %1"
        : "+v"(sums[0].raw), "+v"(sums[1].raw), "+&v"(a0.raw), "+&v"(a1.raw), "=&v"(first.raw),
          "=&v"(second.raw)
        : "v"(b[0][0].raw), "v"(b[0][1].raw), "v"(b[1][0].raw), "v"(b[1][1].raw));
  }

  static HWY_INLINE Ints own_terms(Words first, Words second) {
    Ints terms;
    asm("vpmaddwd %2, %1, %0" : "=v"(terms.raw) : "v"(first.raw), "v"(second.raw));
    return terms;
  }

  /// Those of two vectors that each hold whole steps, in some order.
  static HWY_INLINE Ints own_terms_of_steps(Words some, Words others) {
    constexpr int kEven = 0x88;
    constexpr int kOdd = 0xDD;
    Words even;
    Words odd;
    asm("vshufps %4, %3, %2, %0\n vshufps %5, %3, %2, %1"
        : "=&v"(even.raw), "=v"(odd.raw)
        : "v"(some.raw), "v"(others.raw), "i"(kEven), "i"(kOdd));
    return own_terms(even, odd);
  }
};

#if HWY_TARGET == HWY_AVX3
/// Zen has four vector units that add, of which two multiply. So three of a row's four vectors take
/// Winograd's product, which keeps all the units busy: 11 instructions do the work of eight
/// multiplications, and only five of them multiply.
struct ZenInt16Dot : PlainInt16Dot {
  static constexpr int kTileRows = 5;
  static constexpr int64_t kMaxKBlock = kRunWords;
  static constexpr int64_t kDirectColumns = kLanes;
  static constexpr bool kRowsHaveOrigins = true;
  static constexpr bool kWeightsHaveOrigins = true;

  static HWY_INLINE Floats add(Floats sum, Words a0, Words a1, Words b0, Words b1) {
    Words first;
    Words second;
    asm("vpaddw %6, %3, %1\n vpaddw %5, %4, %2\n vpdpwssd %2, %1, %0"
        : "+v"(sum.raw), "=&v"(first.raw), "=&v"(second.raw)
        : "v"(a0.raw), "v"(a1.raw), "v"(b0.raw), "v"(b1.raw));
    return sum;
  }

  template <int kVectors>
  static HWY_INLINE void add_to_row(Floats (&sums)[kVectors], Words a0, Words a1,
                                    const Words (&b)[2][kVectors]) {
    sums[0] = NativeInt16Dot::add(sums[0], a0, b[0][0]);
    PERCEPTA_UNROLL
    for (int v = 1; v < kVectors; ++v) sums[v] = add(sums[v], a0, a1, b[0][v], b[1][v]);
    sums[0] = NativeInt16Dot::add(sums[0], a1, b[1][0]);
  }
};
#endif

/// For linears, whose operands are each the sum of two. See gemm_strassen.cpp.
struct StrassenInt16Dot : PlainInt16Dot {
  static constexpr int kLargest = PlainInt16Dot::kLargest / 2;
};
#else
/// It saves memory, but no time.
template <class Base>
struct EmulatedIntegerDot : Base {
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    using Element = typename Base::Element;
    Ints total = ints_of(sum);
#if HWY_TARGET == HWY_SCALAR
    // With GCC 16, the shifts below give wrong sums as scalar code.
    using Elements = std::array<Element, sizeof(Word) / sizeof(Element)>;
    const auto left = std::bit_cast<Elements>(a.raw);
    const auto right = std::bit_cast<Elements>(b.raw);
    total.raw += left[0] * right[0] + left[1] * right[1];
    if constexpr (sizeof(Element) == 1) total.raw += left[2] * right[2] + left[3] * right[3];
#else
    constexpr int kBits = 8 * sizeof(Element);
    for (int shift = 0; shift < 32; shift += kBits) {
      const auto element = [&](Words words) PERCEPTA_LAMBDA {
        return hn::ShiftRight<32 - kBits>(hn::BitCast(kInts, hn::ShiftLeftSame(words, shift)));
      };
      total += element(a) * element(b);
    }
#endif
    return hn::BitCast(kFloats, total);
  }
};
using QuadInt8Dot = EmulatedIntegerDot<Int8Dot>;
using NativeInt16Dot = EmulatedIntegerDot<Int16Dot>;

#if PERCEPTA_ARM64
struct NativeInt8Dot : Int8Dot {
  static HWY_INLINE Floats add(Floats sum, Words a, Words b) {
    asm(PERCEPTA_ARM_EXTENSIONS "sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
    return sum;
  }
};
#else
using NativeInt8Dot = QuadInt8Dot;
#endif
#endif

}  // namespace percepta::backends::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
