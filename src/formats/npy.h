#pragma once

#include <cstdint>
#include <filesystem>

namespace percepta::formats {

/// Writes float32 [rows, width] in NumPy's format, whole or not at all.
void write_npy(const std::filesystem::path& path, const float* values, int64_t rows, int64_t width);

}  // namespace percepta::formats
