#include "formats/npy.h"

#include <cinttypes>
#include <cstdio>

#include "base/bytes.h"
#include "base/error.h"

namespace percepta::formats {

std::string npy_header(MatrixShape shape) {
  // The preamble is the magic, version 1.0 and the length of the rest, which is 118 bytes.
  constexpr std::string_view kPreamble("\x93NUMPY\x01\x00\x76\x00", 10);
  const std::string fields = fmt::format(
      "{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", shape.rows, shape.width);
  return fmt::format("{}{:117}\n", kPreamble, fields);
}

std::optional<MatrixShape> read_npy_shape(const File& file) {
  std::string header(std::min(file.size(), kMatrixHeaderBytes), '\0');
  file.read_at(0, std::ssize(header), header.data());
  MatrixShape shape;
  const std::string sizes = header.substr(std::min(header.find('('), header.size()));
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the whole header is compared.
  std::sscanf(sizes.c_str(), "(%11" SCNd64 ", %7" SCNd64, &shape.rows, &shape.width);
  if (header != npy_header(shape) || shape.rows < 0 || shape.width < 1) return std::nullopt;
  return shape;
}

void write_npy(const std::filesystem::path& path, const float* values, int64_t rows,
               int64_t width) {
  const std::string_view data = as_chars(std::span(values, rows * width));
  write_file(path, {npy_header({rows, width}), data});
}

}  // namespace percepta::formats
