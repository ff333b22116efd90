// What libvips does not tell of a picture's file.
#pragma once

#include <optional>
#include <vector>

#include "base/content.h"
#include "base/geometry.h"

namespace percepta::io {

enum class TiffTag : uint16_t {
  kSubfileType = 254,
  kOrientation = 274,
  kExtraSamples = 338,
  kDngVersion = 50706,
};

/// The first few integers of a tag in the first directory of the TIFF structure that begins at
/// `start`. Empty if there is none.
std::vector<uint64_t> tiff_tag(const Content& content, TiffTag tag, int64_t start = 0);

/// From an eXIf chunk, even one that follows the pixels, where ImageMagick puts it.
std::optional<int> png_orientation(const Content& content);

/// ImageMagick, which decodes BMP for libvips, cannot stop after the header. Nothing if it is no
/// BMP.
std::optional<Size> bmp_size(const Content& content);

/// An animation, which libvips does not recognise but can read.
bool is_avif_sequence(const Content& content);

}  // namespace percepta::io
