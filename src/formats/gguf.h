#pragma once

#include <filesystem>

#include "formats/settings.h"
#include "formats/tensor.h"

namespace percepta::formats {

struct Gguf {
  Settings metadata;
  Tensors tensors;
};

/// Reads the header of a GGUF file of version 2 or 3.
Gguf read_gguf(const std::filesystem::path& path);

}  // namespace percepta::formats
