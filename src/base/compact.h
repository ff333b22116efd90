// Forms in which weights take less memory than floats, and yet keep every bit of their values.
#pragma once

#include <array>
#include <cstdint>

namespace percepta {

/// Value i is scale · levels[i] + offset. The block of any quantized type is a few of these.
struct LevelGroup {
  static constexpr int kValues = 16;

  float scale;
  float offset;
  std::array<int8_t, kValues> levels;
};

enum class Compact { kNone, kF16, kBf16, kLevels };

/// With kNone, the bytes of floats.
constexpr int64_t bytes_of(Compact form, int64_t values) {
  if (form == Compact::kLevels)
    return values / LevelGroup::kValues * static_cast<int64_t>(sizeof(LevelGroup));
  return values * (form == Compact::kNone ? 4 : 2);
}

/// `form` if a row of `columns` values fills whole groups and 32-bit words of it, else kNone.
constexpr Compact for_rows_of(Compact form, int64_t columns) {
  return columns % (form == Compact::kLevels ? LevelGroup::kValues : 2) == 0 ? form
                                                                             : Compact::kNone;
}

}  // namespace percepta
