#pragma once

#include <optional>

#include "base/file.h"

namespace percepta::formats {

/// Where the values start in the matrices that Percepta writes, in NumPy's format or safetensors.
inline constexpr int64_t kMatrixHeaderBytes = 128;

struct MatrixShape {
  int64_t rows = 0;
  int64_t width = 0;
};

/// The header that NumPy gives a matrix of float32 in C order.
std::string npy_header(MatrixShape shape);
/// Returns nothing if the file has another header than that.
std::optional<MatrixShape> read_npy_shape(const File& file);

/// Writes float32 [rows, width] in NumPy's format, whole or not at all.
void write_npy(const std::filesystem::path& path, const float* values, int64_t rows, int64_t width);

}  // namespace percepta::formats
