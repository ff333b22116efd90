#pragma once

#include <filesystem>

#include "formats/tensor.h"

namespace percepta::formats {

/// Reads the header of a safetensors file.
Tensors read_safetensors(const std::filesystem::path& path);

}  // namespace percepta::formats
