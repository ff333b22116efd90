// The block layouts of GGUF. Each struct is a block as it lies in the file, whose i-th value
// is defined by `line(i)` and `level(i)`.
#pragma once

#include <array>

#include "base/isa.h"
#include "base/numbers.h"

namespace percepta::formats {

template <size_t N>
using Bytes = std::array<uint8_t, N>;

/// The i-th field of `Bits` bits, where each run of `Run` bytes holds `Run` consecutive values in
/// its lowest bits, the next `Run` in the bits above, and so on.
template <int Bits, int Run, size_t N>
inline PERCEPTA_INLINE int field(const Bytes<N>& bytes, int i) {
  constexpr int kPerRun = Run * 8 / Bits;
  return (bytes[i / kPerRun * Run + i % Run] >> (i % kPerRun / Run * Bits)) & ((1 << Bits) - 1);
}

/// Fills in that field, which must be zero so far, with the lowest bits of `value`.
template <int Bits, int Run, size_t N>
void set_field(Bytes<N>& bytes, int i, int value) {
  constexpr int kPerRun = Run * 8 / Bits;
  bytes[i / kPerRun * Run + i % Run] |= (value & ((1 << Bits) - 1)) << (i % kPerRun / Run * Bits);
}

inline PERCEPTA_INLINE float times(F16 scale, int level) {
  return to_float(scale) * static_cast<float>(level);
}

/// Maps levels to values. Every type's product of scale and level is exact in a float.
struct Line {
  float scale = 0;
  float offset = 0;

  PERCEPTA_INLINE float operator()(int level) const {
    return scale * static_cast<float>(level) + offset;
  }
};

struct Q8_0 {
  static constexpr int kValues = 32;
  F16 scale;
  std::array<int8_t, 32> levels;

  PERCEPTA_INLINE Line line(int /*i*/) const { return {to_float(scale)}; }
  PERCEPTA_INLINE int level(int i) const { return levels[i]; }
};

struct Q4_0 {
  static constexpr int kValues = 32;
  F16 scale;
  Bytes<16> levels;

  PERCEPTA_INLINE Line line(int /*i*/) const { return {to_float(scale)}; }
  PERCEPTA_INLINE int level(int i) const { return field<4, 16>(levels, i) - 8; }
};

struct Q4_1 {
  static constexpr int kValues = 32;
  F16 scale;
  F16 offset;
  Bytes<16> levels;

  PERCEPTA_INLINE Line line(int /*i*/) const { return {to_float(scale), to_float(offset)}; }
  PERCEPTA_INLINE int level(int i) const { return field<4, 16>(levels, i); }
};

struct Q5_0 {
  static constexpr int kValues = 32;
  F16 scale;
  Bytes<4> high;
  Bytes<16> low;

  PERCEPTA_INLINE Line line(int /*i*/) const { return {to_float(scale)}; }
  PERCEPTA_INLINE int level(int i) const {
    return field<4, 16>(low, i) + 16 * field<1, 1>(high, i) - 16;
  }
};

struct Q5_1 {
  static constexpr int kValues = 32;
  F16 scale;
  F16 offset;
  Bytes<4> high;
  Bytes<16> low;

  PERCEPTA_INLINE Line line(int /*i*/) const { return {to_float(scale), to_float(offset)}; }
  PERCEPTA_INLINE int level(int i) const {
    return field<4, 16>(low, i) + 16 * field<1, 1>(high, i);
  }
};

struct Q2_K {
  static constexpr int kValues = 256;
  Bytes<16> groups;  // For each 16 values, a 4-bit scale and a 4-bit minimum.
  Bytes<64> levels;
  F16 scale;
  F16 minimum;

  PERCEPTA_INLINE Line line(int i) const {
    return {times(scale, groups[i / 16] & 15), -times(minimum, groups[i / 16] >> 4)};
  }
  PERCEPTA_INLINE int level(int i) const { return field<2, 32>(levels, i); }
};

struct Q3_K {
  static constexpr int kValues = 256;
  Bytes<32> high;
  Bytes<64> low;
  Bytes<8> group_low;
  Bytes<4> group_high;
  F16 scale;

  PERCEPTA_INLINE Line line(int i) const {
    const int group = field<4, 8>(group_low, i / 16) + 16 * field<2, 4>(group_high, i / 16) - 32;
    return {times(scale, group)};
  }
  PERCEPTA_INLINE int level(int i) const {
    return field<2, 32>(low, i) + 4 * field<1, 32>(high, i) - 4;
  }
};

/// What Q4_K and Q5_K start with: a 6-bit scale and a 6-bit minimum for each 32 values.
struct SixBitGroups {
  F16 scale;
  F16 minimum;
  Bytes<12> packed;

  /// `kind` is 0 for the scales and 1 for the minima. The last four of each are split between a
  /// nibble of their own and the spare bits of the first four.
  PERCEPTA_INLINE int unpack(int kind, int group) const {
    const int shared = packed[4 * kind + group % 4];
    return group < 4 ? shared & 63 : ((packed[4 + group] >> (4 * kind)) & 15) + 16 * (shared >> 6);
  }
  void pack(int kind, int group, int level) {
    packed[4 * kind + group % 4] |= group < 4 ? level : (level >> 4) << 6;
    if (group >= 4) packed[4 + group] |= (level & 15) << (4 * kind);
  }
  PERCEPTA_INLINE Line line(int i) const {
    return {times(scale, unpack(0, i / 32)), -times(minimum, unpack(1, i / 32))};
  }
};

struct Q4_K {
  static constexpr int kValues = 256;
  SixBitGroups groups;
  Bytes<128> levels;

  PERCEPTA_INLINE Line line(int i) const { return groups.line(i); }
  PERCEPTA_INLINE int level(int i) const { return field<4, 32>(levels, i); }
};

struct Q5_K {
  static constexpr int kValues = 256;
  SixBitGroups groups;
  Bytes<32> high;
  Bytes<128> low;

  PERCEPTA_INLINE Line line(int i) const { return groups.line(i); }
  PERCEPTA_INLINE int level(int i) const {
    return field<4, 32>(low, i) + 16 * field<1, 32>(high, i);
  }
};

struct Q6_K {
  static constexpr int kValues = 256;
  Bytes<128> low;
  Bytes<64> high;
  std::array<int8_t, 16> groups;
  F16 scale;

  PERCEPTA_INLINE Line line(int i) const { return {times(scale, groups[i / 16])}; }
  PERCEPTA_INLINE int level(int i) const {
    return field<4, 64>(low, i) + 16 * field<2, 32>(high, i) - 32;
  }
};

// Each fills in a block of zeros so that it comes close to the values.
void quantize(const float* values, Q8_0& block);
void quantize(const float* values, Q4_0& block);
void quantize(const float* values, Q4_1& block);
void quantize(const float* values, Q5_0& block);
void quantize(const float* values, Q5_1& block);
void quantize(const float* values, Q2_K& block);
void quantize(const float* values, Q3_K& block);
void quantize(const float* values, Q4_K& block);
void quantize(const float* values, Q5_K& block);
void quantize(const float* values, Q6_K& block);

}  // namespace percepta::formats
