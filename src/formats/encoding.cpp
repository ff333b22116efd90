#include "formats/encoding.h"

#include <array>
#include <cstring>

#include "formats/blocks.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace percepta::formats {
namespace {

/// Calls `take(index, block, first)` for each group, which starts at the block's value `first`.
/// Shifts and scales are constant over a group. Unrolled, each becomes vector code.
template <class Block, class Take>
void for_groups(const std::byte* blocks, int64_t count, const Take& take) {
  constexpr int kGroups = Block::kValues / LevelGroup::kValues;
  vectorised([=]() PERCEPTA_INLINE {
    for (int64_t b = 0; b < count; ++b) {
      Block block;
      std::memcpy(&block, blocks + b * sizeof block, sizeof block);
#pragma GCC unroll 16
      for (int g = 0; g < kGroups; ++g) take(b * kGroups + g, block, g * LevelGroup::kValues);
    }
  });
}

template <class Block>
void decode_blocks(const std::byte* blocks, int64_t count, float* values) {
  for_groups<Block>(blocks, count,
                    [=](int64_t index, const Block& block, int first) PERCEPTA_INLINE {
                      const Line line = block.line(first);
                      float* const out = values + index * LevelGroup::kValues;
                      for (int i = 0; i < LevelGroup::kValues; ++i)
                        out[i] = line(block.level(first + i));
                    });
}

template <class Block>
void split_blocks(const std::byte* blocks, int64_t count, LevelGroup* groups) {
  for_groups<Block>(blocks, count,
                    [=](int64_t index, const Block& block, int first) PERCEPTA_INLINE {
                      const Line line = block.line(first);
                      LevelGroup& group = groups[index];
                      group.scale = line.scale;
                      group.offset = line.offset;
                      for (int i = 0; i < LevelGroup::kValues; ++i)
                        group.levels[i] = static_cast<int8_t>(block.level(first + i));
                    });
}

#ifdef __x86_64__
/// Widens with F16C, which every CPU with AVX2 has, and returns how many values it has done. This
/// is an intrinsic because GCC 12 never vectorises with F16C, and the plain loop in decode_halves()
/// takes five times as long with AVX2.
[[gnu::target("avx,f16c")]] int64_t decode_with_f16c(const std::byte* halves, int64_t count,
                                                     float* values) {
  int64_t done = 0;
  for (; done + 8 <= count; done += 8) {
    const __m128i eight =
        _mm_loadu_si128(reinterpret_cast<const __m128i*>(halves + done * sizeof(F16)));
    _mm256_storeu_ps(values + done, _mm256_cvtph_ps(eight));
  }
  return done;
}
#endif

template <class Half>
void decode_halves(const std::byte* halves, int64_t count, float* values) {
  int64_t first = 0;
#ifdef __x86_64__
  if (std::is_same_v<Half, F16> && active_isa() >= Isa::kAvx2)
    first = decode_with_f16c(halves, count, values);
#endif
  vectorised([=]() PERCEPTA_INLINE {
    for (int64_t i = first; i < count; ++i) {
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
void encode_blocks(const float* values, int64_t count, std::byte* blocks) {
  for (int64_t b = 0; b < count; ++b) {
    Block block{};
    quantize(values + b * Block::kValues, block);
    std::memcpy(blocks + b * sizeof block, &block, sizeof block);
  }
}

template <auto kRound>
void encode_halves(const float* values, int64_t count, std::byte* halves) {
  for (int64_t i = 0; i < count; ++i) {
    const auto half = kRound(values[i]);
    std::memcpy(halves + i * sizeof half, &half, sizeof half);
  }
}

void encode_floats(const float* values, int64_t count, std::byte* floats) {
  std::memcpy(floats, values, count * sizeof(float));
}

template <class Block>
constexpr Encoding quantized(std::string_view name, uint32_t gguf_type, uint32_t file_type) {
  return {name,
          gguf_type,
          file_type,
          Block::kValues,
          sizeof(Block),
          decode_blocks<Block>,
          encode_blocks<Block>,
          Compact::kLevels,
          split_blocks<Block>};
}

constexpr std::array kEncodings = {
    Encoding{"F32", 0, 0, 1, 4, decode_floats, encode_floats},
    Encoding{"F16", 1, 1, 1, 2, decode_halves<F16>, encode_halves<to_f16>, Compact::kF16},
    Encoding{"BF16", 30, 32, 1, 2, decode_halves<Bf16>, encode_halves<to_bf16>, Compact::kBf16},
    quantized<Q4_0>("Q4_0", 2, 2),
    quantized<Q4_1>("Q4_1", 3, 3),
    quantized<Q5_0>("Q5_0", 6, 8),
    quantized<Q5_1>("Q5_1", 7, 9),
    quantized<Q8_0>("Q8_0", 8, 7),
    quantized<Q2_K>("Q2_K", 10, 10),
    quantized<Q3_K>("Q3_K", 11, 11),
    quantized<Q4_K>("Q4_K", 12, 14),
    quantized<Q5_K>("Q5_K", 13, 16),
    quantized<Q6_K>("Q6_K", 14, 18),
};

}  // namespace

const Encoding* encoding_of_gguf_type(uint32_t type) {
  for (const Encoding& encoding : kEncodings) {
    if (encoding.gguf_type == type) return &encoding;
  }
  return nullptr;
}

const Encoding* encoding_named(std::string_view name) {
  for (const Encoding& encoding : kEncodings) {
    if (encoding.name == name) return &encoding;
  }
  return nullptr;
}

const Encoding* encoding_of_dtype(std::string_view dtype) {
  const Encoding* encoding = encoding_named(dtype);
  return encoding != nullptr && encoding->block_values == 1 ? encoding : nullptr;
}

}  // namespace percepta::formats
