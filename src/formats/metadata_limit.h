#pragma once

#include <cstdint>
#include <filesystem>

#include "base/error.h"

namespace percepta::formats {

/// The most bytes of one header or JSON file. The largest published ones, with a language model's
/// vocabulary or the index of its shards, have about 25 MB.
struct MetadataLimit {
  int64_t bytes = int64_t{64} << 20;

  [[noreturn]] void refuse(const std::filesystem::path& file) const {
    fail(Fault::kModel,
         "{}: its metadata is over the limit of {} bytes; if the file is valid, raise the limit on "
         "metadata",
         file.string(), bytes);
  }
};

}  // namespace percepta::formats
