// The block layouts of GGUF. Each struct is a block as it lies in the file, and its operator[]
// is the definition of the block's i-th value.
#include "formats/encoding.h"

#include <array>
#include <cstring>

#include "base/isa.h"
#include "base/numbers.h"

namespace percepta::formats {
namespace {

template <size_t N>
using Bytes = std::array<uint8_t, N>;

/// The i-th field of `Bits` bits, where each run of `Run` bytes holds `Run` consecutive values in
/// its lowest bits, the next `Run` in the bits above, and so on.
template <int Bits, int Run, size_t N>
inline PERCEPTA_INLINE int field(const Bytes<N>& bytes, int i) {
  constexpr int kPerRun = Run * 8 / Bits;
  return (bytes[i / kPerRun * Run + i % Run] >> (i % kPerRun / Run * Bits)) & ((1 << Bits) - 1);
}

inline PERCEPTA_INLINE float times(F16 scale, int level) {
  return to_float(scale) * static_cast<float>(level);
}

struct Q8_0 {
  static constexpr int kValues = 32;
  F16 scale;
  std::array<int8_t, 32> levels;

  PERCEPTA_INLINE float operator[](int i) const { return times(scale, levels[i]); }
};

struct Q4_0 {
  static constexpr int kValues = 32;
  F16 scale;
  Bytes<16> levels;

  PERCEPTA_INLINE float operator[](int i) const {
    return times(scale, field<4, 16>(levels, i) - 8);
  }
};

struct Q4_1 {
  static constexpr int kValues = 32;
  F16 scale;
  F16 offset;
  Bytes<16> levels;

  PERCEPTA_INLINE float operator[](int i) const {
    return times(scale, field<4, 16>(levels, i)) + to_float(offset);
  }
};

struct Q5_0 {
  static constexpr int kValues = 32;
  F16 scale;
  Bytes<4> high;
  Bytes<16> low;

  PERCEPTA_INLINE float operator[](int i) const {
    return times(scale, field<4, 16>(low, i) + 16 * field<1, 1>(high, i) - 16);
  }
};

struct Q5_1 {
  static constexpr int kValues = 32;
  F16 scale;
  F16 offset;
  Bytes<4> high;
  Bytes<16> low;

  PERCEPTA_INLINE float operator[](int i) const {
    return times(scale, field<4, 16>(low, i) + 16 * field<1, 1>(high, i)) + to_float(offset);
  }
};

struct Q2_K {
  static constexpr int kValues = 256;
  Bytes<16> groups;  // For each 16 values, a 4-bit scale and a 4-bit minimum.
  Bytes<64> levels;
  F16 scale;
  F16 minimum;

  PERCEPTA_INLINE float operator[](int i) const {
    const int group = groups[i / 16];
    return times(scale, group & 15) * static_cast<float>(field<2, 32>(levels, i)) -
           times(minimum, group >> 4);
  }
};

struct Q3_K {
  static constexpr int kValues = 256;
  Bytes<32> high;
  Bytes<64> low;
  Bytes<8> group_low;
  Bytes<4> group_high;
  F16 scale;

  PERCEPTA_INLINE float operator[](int i) const {
    const int group = field<4, 8>(group_low, i / 16) + 16 * field<2, 4>(group_high, i / 16) - 32;
    const int level = field<2, 32>(low, i) + 4 * field<1, 32>(high, i) - 4;
    return times(scale, group) * static_cast<float>(level);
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
  PERCEPTA_INLINE float value(int i, int level) const {
    return times(scale, unpack(0, i / 32)) * static_cast<float>(level) -
           times(minimum, unpack(1, i / 32));
  }
};

struct Q4_K {
  static constexpr int kValues = 256;
  SixBitGroups groups;
  Bytes<128> levels;

  PERCEPTA_INLINE float operator[](int i) const { return groups.value(i, field<4, 32>(levels, i)); }
};

struct Q5_K {
  static constexpr int kValues = 256;
  SixBitGroups groups;
  Bytes<32> high;
  Bytes<128> low;

  PERCEPTA_INLINE float operator[](int i) const {
    return groups.value(i, field<4, 32>(low, i) + 16 * field<1, 32>(high, i));
  }
};

struct Q6_K {
  static constexpr int kValues = 256;
  Bytes<128> low;
  Bytes<64> high;
  std::array<int8_t, 16> groups;
  F16 scale;

  PERCEPTA_INLINE float operator[](int i) const {
    const int level = field<4, 64>(low, i) + 16 * field<2, 32>(high, i) - 32;
    return times(scale, groups[i / 16]) * static_cast<float>(level);
  }
};

template <class Block>
void decode_blocks(const std::byte* blocks, int64_t count, float* values) {
  // Shifts and scales are constant over 16 values. Unrolled, each such run becomes vector code.
  constexpr int kRun = 16;
  vectorised([=]() PERCEPTA_INLINE {
    for (int64_t b = 0; b < count; ++b) {
      Block block;
      std::memcpy(&block, blocks + b * sizeof block, sizeof block);
      float* out = values + b * Block::kValues;
#pragma GCC unroll 16
      for (int first = 0; first < Block::kValues; first += kRun) {
        for (int i = 0; i < kRun; ++i) out[first + i] = block[first + i];
      }
    }
  });
}

template <class Half>
void decode_halves(const std::byte* halves, int64_t count, float* values) {
  vectorised([=]() PERCEPTA_INLINE {
    for (int64_t i = 0; i < count; ++i) {
      Half half;
      std::memcpy(&half, halves + i * sizeof half, sizeof half);
      values[i] = to_float(half);
    }
  });
}

void decode_floats(const std::byte* floats, int64_t count, float* values) {
  std::memcpy(values, floats, count * sizeof(float));
}

template <class Block>
constexpr Encoding quantized(std::string_view name, uint32_t gguf_type) {
  return {name, gguf_type, Block::kValues, sizeof(Block), decode_blocks<Block>};
}

constexpr std::array kEncodings = {
    Encoding{"F32", 0, 1, 4, decode_floats},
    Encoding{"F16", 1, 1, 2, decode_halves<F16>},
    Encoding{"BF16", 30, 1, 2, decode_halves<Bf16>},
    quantized<Q4_0>("Q4_0", 2),
    quantized<Q4_1>("Q4_1", 3),
    quantized<Q5_0>("Q5_0", 6),
    quantized<Q5_1>("Q5_1", 7),
    quantized<Q8_0>("Q8_0", 8),
    quantized<Q2_K>("Q2_K", 10),
    quantized<Q3_K>("Q3_K", 11),
    quantized<Q4_K>("Q4_K", 12),
    quantized<Q5_K>("Q5_K", 13),
    quantized<Q6_K>("Q6_K", 14),
};

}  // namespace

const Encoding* encoding_of_gguf_type(uint32_t type) {
  for (const Encoding& encoding : kEncodings) {
    if (encoding.gguf_type == type) return &encoding;
  }
  return nullptr;
}

const Encoding* encoding_of_dtype(std::string_view dtype) {
  for (const Encoding& encoding : kEncodings) {
    if (encoding.block_values == 1 && encoding.name == dtype) return &encoding;
  }
  return nullptr;
}

}  // namespace percepta::formats
