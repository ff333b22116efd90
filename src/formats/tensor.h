#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "formats/encoding.h"

namespace percepta::formats {

/// Outermost axis first, as in PyTorch.
using Shape = std::vector<int64_t>;

/// Where a tensor's numbers lie in a file.
struct Tensor {
  std::string name;
  Shape shape;
  /// Null if the type is not implemented, which matters only if the encoder needs this tensor.
  const Encoding* encoding = nullptr;
  std::string type_name;
  std::shared_ptr<const File> file;
  int64_t offset = 0;

  /// Fails unless the shape is sane and all the numbers lie inside the file.
  void validate() const;
  int64_t size() const;
  int64_t bytes() const;
  /// Hands over its stored bytes, a MiB at a time. Fingerprints depend on that size.
  void read_stored(const std::function<void(std::string_view)>& take) const;
  /// Decodes `count` values from the `first` on. Safe from several threads.
  void read(int64_t first, int64_t count, float* out) const;
  /// The same in the encoding's compact form, which it must have. They must be whole groups.
  void read_compact(int64_t first, int64_t count, std::byte* out) const;
};

using Tensors = std::map<std::string, Tensor, std::less<>>;

/// Validates the tensors of one file, and that they do not share its bytes to seem larger than it.
void validate(const Tensors& tensors);

}  // namespace percepta::formats
