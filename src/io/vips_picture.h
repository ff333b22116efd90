// Reads the pictures that libvips decodes.
#pragma once

#include "io/picture.h"

namespace percepta::io {

bool is_vips_picture(const Content& content);

/// Which of a file's pictures is read, and how.
struct VipsChoice {
  std::optional<media::Orientation> orientation;  ///< It replaces the file's own.
  int directory = 0;                              ///< Only a TIFF has several.
};

/// The two functions below do the work of read_picture_header() and read_picture() for libvips's
/// formats.
std::optional<PictureHeader> read_vips_header(const Content& content,
                                              const VipsChoice& choice = {});
void read_vips_picture(const Content& content, const media::Rendering& rendering, int reduction,
                       const UsePicture& use, const VipsChoice& choice = {});

}  // namespace percepta::io
