#pragma once

#include <filesystem>

#include "formats/metadata_limit.h"
#include "formats/tensor.h"

namespace percepta::formats {

/// Reads the header of a safetensors file.
Tensors read_safetensors(const std::shared_ptr<const File>& file, MetadataLimit limit);

/// Writes float32 [rows, width] as the tensor "rows", whole or not at all.
void write_safetensors(const std::filesystem::path& path, const float* values, int64_t rows,
                       int64_t width);

}  // namespace percepta::formats
