// Names the cause when libvips cannot decode a picture. The cause is read from the file, since
// libvips has no error codes, and its messages cannot be told apart while several threads decode.
#pragma once

#include <string_view>

#include "io/vips.h"

namespace percepta::io {

/// The names of the libvips loaders that need special care.
namespace loaders {
inline constexpr std::string_view kJpeg = "jpegload_source";
inline constexpr std::string_view kPng = "pngload_source";
inline constexpr std::string_view kTiff = "tiffload_source";
inline constexpr std::string_view kHeif = "heifload_source";
inline constexpr std::string_view kJxl = "jxlload_source";
}  // namespace loaders

[[noreturn]] void explain_failure(const Content& content, std::string_view loader,
                                  const VipsFailure& failure);

}  // namespace percepta::io
