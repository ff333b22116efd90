// Asks libheif for what libvips does not report of a HEIC or an AVIF.
#pragma once

#include "base/content.h"
#include "io/colour.h"

namespace percepta::io {

struct HeifHeader {
  std::optional<Cicp> coding;
  /// Whether the picture may have more tiles than libvips allows, though together they are within
  /// Percepta's limit on pixels.
  bool has_many_tiles = false;
};

/// Returns an empty header if libheif cannot read the file, which is left for libvips to refuse.
HeifHeader read_heif_header(const Content& content);

}  // namespace percepta::io
