#include "formats/npy.h"

#include "base/error.h"
#include "base/file.h"

namespace percepta::formats {

void write_npy(const std::filesystem::path& path, const float* values, int64_t rows,
               int64_t width) {
  // Magic, version 1.0 and the length of the rest: 118 bytes, so that the values start at 128.
  constexpr std::string_view kPreamble("\x93NUMPY\x01\x00\x76\x00", 10);
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, width);
  const std::string_view data(reinterpret_cast<const char*>(values), rows * width * sizeof(float));
  write_file(path, {kPreamble, fmt::format("{:117}\n", fields), data});
}

}  // namespace percepta::formats
