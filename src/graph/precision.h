// The precisions, and the number types that they compute in.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace percepta::graph {

/// Of the values in a matrix.
enum class Type { kF32, kBf16, kInt8, kInt16 };

constexpr int64_t bytes_of(Type type) {
  switch (type) {
    case Type::kF32:
      break;
    case Type::kBf16:
    case Type::kInt16:
      return 2;
    case Type::kInt8:
      return 1;
  }
  return 4;
}

/// Of the matrix products' operands. Sums, softmax, norms and the residual stream are always f32,
/// or exact integers. The numbers are those of the C interface.
enum class Precision { kF32 = 1, kBf16 = 2, kInt8 = 3, kInt16 = 4 };

struct PrecisionInfo {
  Precision precision;
  std::string_view name;  ///< A literal, which users type and jobs store.
  Type operands;
};

/// All that names, parses or lists a precision reads this. The CPU's kernels for each are in
/// backends/cpu/precisions.cpp.
inline constexpr std::array kPrecisions{
    PrecisionInfo{Precision::kF32, "f32", Type::kF32},
    PrecisionInfo{Precision::kBf16, "bf16", Type::kBf16},
    PrecisionInfo{Precision::kInt8, "int8", Type::kInt8},
    PrecisionInfo{Precision::kInt16, "int16", Type::kInt16},
};

constexpr const PrecisionInfo& info_of(Precision precision) {
  return *std::ranges::find(kPrecisions, precision, &PrecisionInfo::precision);
}
constexpr std::string_view name_of(Precision precision) { return info_of(precision).name; }

}  // namespace percepta::graph
