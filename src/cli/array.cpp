#include "cli/array.h"

#include <fmt/format.h>

#include <cinttypes>
#include <fstream>

namespace percepta::cli {
namespace {

namespace fs = std::filesystem;

/// As NumPy writes it: magic, version 1.0, the length of the rest, and the fields.
std::string header_of(ArrayShape shape) {
  const std::string fields = fmt::format(
      "{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", shape.rows, shape.width);
  return std::string("\x93NUMPY\x01\x00\x76\x00", 10) + fmt::format("{:117}\n", fields);
}

}  // namespace

bool ArrayFiles::has_list() const {
  std::error_code ignored;
  if (array.extension() != ".npy" || !fs::is_regular_file(list(), ignored)) return false;
  std::string first;
  std::getline(std::ifstream(list()), first);
  const Json line = Json::parse(first, nullptr, false);
  return line.contains("input") && line.contains("fingerprint");
}

void ArrayFiles::protect_other_list() const {
  std::error_code ignored;
  if (has_list() || !fs::exists(list(), ignored)) return;
  throw Error(PERCEPTA_ERROR_ARGUMENT,
              fmt::format("{}: the list of inputs would replace this file; move it, or give -o "
                          "another name",
                          list().string()));
}

std::string lines_for(const Manifest::Entry& entry, const Json& settings) {
  const Json description = Json::parse(entry.rows.value().description);
  Json line = input_json(entry.input);
  line.update({{"model", settings.at("model")}, {"fingerprint", settings.at("fingerprint")}});
  std::string lines;
  for (size_t row = 0; row < description.at("rows"); ++row) {
    if (description.contains("times")) line["time"] = description["times"].at(row);
    lines += to_text(line) + '\n';
  }
  return lines;
}

bool ArrayFiles::write(Manifest& manifest, const PackedRows& rows, const Json& settings) const {
  ArrayShape shape;
  for (const Manifest::Entry& entry : manifest.entries()) {
    if (!entry.is_current()) continue;
    if (shape.width == 0) shape.width = Json::parse(entry.rows->description).at("width");
    shape.rows += static_cast<int64_t>(entry.rows->floats) / shape.width;
  }
  if (shape.rows == 0) return false;
  Stream new_array(job() / ".percepta-array.tmp", "we");
  Stream new_list(job() / ".percepta-list.tmp", "we");
  new_array.buffer(header_of(shape));
  for (const Manifest::Entry& entry : manifest.entries()) {
    if (!entry.is_current()) continue;
    new_array.buffer(rows.read(*entry.rows));
    new_list.buffer(lines_for(entry, settings));
  }
  new_array.sync();
  new_list.sync();
  fs::remove(list());
  new_array.rename(array);
  new_list.rename(list());
  return true;
}

void ArrayFiles::remove() const {
  fs::remove(list());
  fs::remove(array);
}

ArrayShape read_shape(const Stream& array) {
  std::string header(std::min(array.size(), kHeaderBytes), '\0');
  array.read_at(0, std::ssize(header), header.data());
  ArrayShape shape;
  const std::string fields = header.substr(std::min(header.find('('), header.size()));
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the whole header is compared.
  std::sscanf(fields.c_str(), "(%18" SCNd64 ", %9" SCNd64, &shape.rows, &shape.width);
  if (header != header_of(shape) || shape.rows < 0 || shape.width < 1) {
    throw Error(PERCEPTA_ERROR_INPUT,
                fmt::format("{}: this is no NumPy matrix of float32 in C order; give what "
                            "`percepta encode --pool` wrote",
                            array.path().string()));
  }
  return shape;
}

}  // namespace percepta::cli
