#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <span>

namespace percepta {

static_assert(std::endian::native == std::endian::little, "model files are read as little-endian");

/// The upper half of a float.
enum class Bf16 : uint16_t {};

/// IEEE half precision. Only ever stored: several towers overflow it.
enum class F16 : uint16_t {};

inline float to_float(Bf16 value) {
  return std::bit_cast<float>(static_cast<uint32_t>(value) << 16U);
}

/// Free of branches, so that loops over it vectorise.
inline float to_float(F16 value) {
  const auto bits = static_cast<uint32_t>(value);
  const uint32_t exponent = bits & 0x7C00U;
  const uint32_t subnormal = exponent == 0 ? ~0U : 0U;
  const uint32_t special = exponent == 0x7C00U ? 0x7F800000U : 0U;
  // A subnormal is read with the implicit bit set, which the subtraction then removes.
  const uint32_t rebased = ((bits & 0x7FFFU) << 13U) + (112U << 23U) + (subnormal & (1U << 23U));
  const float magnitude =
      std::bit_cast<float>(rebased | special) - std::bit_cast<float>(subnormal & (113U << 23U));
  return std::bit_cast<float>(std::bit_cast<uint32_t>(magnitude) | ((bits & 0x8000U) << 16U));
}

/// Rounds to nearest, ties to even.
inline Bf16 to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value)) return static_cast<Bf16>((bits >> 16U) | 0x40U);
  return static_cast<Bf16>((bits + 0x7FFFU + ((bits >> 16U) & 1U)) >> 16U);
}

/// Rounds to nearest, ties to even. What is too large becomes infinite.
inline F16 to_f16(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16U) & 0x8000U;
  const float magnitude = std::abs(value);
  if (!(magnitude < 65520)) return static_cast<F16>(sign | (std::isnan(value) ? 0x7E00U : 0x7C00U));
  // A subnormal counts in units of 2^-24, as does the last place of 0.5.
  if (magnitude < 0x1p-14F)
    return static_cast<F16>(sign | (std::bit_cast<uint32_t>(magnitude + 0.5F) & 0x7FFU));
  const uint32_t bits = std::bit_cast<uint32_t>(magnitude) - (112U << 23U);
  return static_cast<F16>(sign | ((bits + 0xFFFU + ((bits >> 13U) & 1U)) >> 13U));
}

/// Free of branches, so that it vectorises.
inline bool are_finite(std::span<const float> values) {
  constexpr uint32_t kExponent = 0x7F800000;
  uint32_t special = 0;
  for (const float value : values)
    special |= (std::bit_cast<uint32_t>(value) & kExponent) == kExponent ? 1U : 0U;
  return special == 0;
}

template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Python's round(), which the references' size rules use.
inline int round_half_even(double value) {
  return static_cast<int>(value - std::remainder(value, 1.0));
}

/// Element `index` of torch.linspace(0, last, count).round(), which counts from the nearer end in
/// float32.
inline int64_t rounded_linspace(int64_t index, int64_t count, int64_t last) {
  if (count == 1) return 0;
  const auto end = static_cast<float>(last);
  const float step = end / static_cast<float>(count - 1);
  return std::llrint(index < count / 2
                         ? step * static_cast<float>(index)
                         : std::fma(-step, static_cast<float>(count - 1 - index), end));
}

/// The side of a square of `area` cells, if there is one.
inline std::optional<int> exact_sqrt(int64_t area) {
  const int64_t side = std::llround(std::sqrt(static_cast<double>(area)));
  return side * side == area ? std::optional(static_cast<int>(side)) : std::nullopt;
}

/// Empty if a factor is negative or the product overflows.
inline std::optional<int64_t> checked_product(std::span<const int64_t> factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) {
    if (factor < 0 || __builtin_mul_overflow(product, factor, &product)) return std::nullopt;
  }
  return product;
}

}  // namespace percepta
