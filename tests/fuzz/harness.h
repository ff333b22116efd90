// What the fuzzers of the library's layers share.
#pragma once

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "formats/tensor.h"
#include "scratch.h"

namespace percepta::fuzz {

inline fs::path put(const std::string& name, std::string_view bytes) {
  const fs::path path = scratch() / name;
  fs::remove(path);  // Truncating would make the file system flush it.
  File(path, os::Access::kCreate).write(bytes);
  return path;
}

/// Zeros follow a header of odd length, so that its tensors may lie inside the file.
inline fs::path put_header(const uint8_t* data, size_t size) {
  const fs::path path = put("header", {reinterpret_cast<const char*>(data), size});
  if (size % 2 != 0) fs::resize_file(path, size + (2U << 20U));
  return path;
}

inline void read_ends(const formats::Tensors& tensors) {
  std::array<float, 300> values;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.encoding == nullptr) continue;
    const int64_t count = std::min(tensor.size(), std::ssize(values));
    for (const int64_t first : {int64_t{0}, tensor.size() - count})
      tensor.read(first, count, values.data());
  }
}

/// A refusal that blames the model, the input or an option is the right outcome. Any other
/// exception escapes, and is a finding.
template <class Body>
int tolerating_refusals(const Body& body) {
  try {
    body();
  } catch (const Failure& failure) {
    constexpr std::array kFair{Fault::kModel, Fault::kInput, Fault::kArgument};
    if (std::ranges::count(kFair, failure.fault()) == 0) throw;
  }
  return 0;
}

}  // namespace percepta::fuzz
