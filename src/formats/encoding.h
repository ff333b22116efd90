#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/compact.h"

namespace percepta::formats {

/// One way of storing numbers: blocks of `block_values` values in `block_bytes` bytes.
struct Encoding {
  std::string_view name;
  uint32_t gguf_type;
  uint32_t file_type;  ///< The `general.file_type` of a file that is mostly in it.
  int64_t block_values;
  int64_t block_bytes;
  void (*decode)(const std::byte* blocks, int64_t count, float* values);
  void (*encode)(const float* values, int64_t count, std::byte* blocks);
  Compact compact = Compact::kNone;
  /// Only where `compact` is kLevels. The other forms are stored as they are.
  void (*split)(const std::byte* blocks, int64_t count, LevelGroup* groups) = nullptr;

  int64_t bytes_of(int64_t values) const { return values / block_values * block_bytes; }
};

/// Null for a type that is not implemented.
const Encoding* encoding_of_gguf_type(uint32_t type);
/// In capitals. Null for any other.
const Encoding* encoding_named(std::string_view name);
/// By its name in a safetensors header: F32, F16 or BF16. Null for any other.
const Encoding* encoding_of_dtype(std::string_view dtype);

}  // namespace percepta::formats
