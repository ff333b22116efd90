// Asks libheif for what libvips does not report of a HEIC or an AVIF.
#pragma once

#include "base/content.h"
#include "io/colour.h"

namespace percepta::io {

struct HeifHeader {
  std::optional<Cicp> coding;
  /// It may have more tiles than libvips allows, but they are within Percepta's limit on pixels.
  bool has_many_tiles = false;
};

/// A header that libheif cannot read has neither, and is left for libvips to refuse.
HeifHeader read_heif_header(const Content& content);

}  // namespace percepta::io
