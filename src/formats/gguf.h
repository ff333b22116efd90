#pragma once

#include "formats/settings.h"
#include "formats/tensor.h"

namespace percepta::formats {

enum class GgufType : uint32_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kF64
};

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr int kGgufAlignment = 32;

struct Gguf {
  /// A key's type and value, as they lie in the file.
  struct Extent {
    int64_t offset = 0;
    int64_t bytes = 0;
  };

  Settings metadata;
  Tensors tensors;
  std::shared_ptr<const File> file;
  std::map<std::string, Extent> extents;
};

/// Reads the header of a GGUF file of version 2 or 3.
Gguf read_gguf(const std::shared_ptr<const File>& file, MetadataLimit limit);

}  // namespace percepta::formats
