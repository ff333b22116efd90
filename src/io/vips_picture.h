// Reads the pictures that libvips decodes.
#pragma once

#include "io/picture.h"

namespace percepta::io {

bool is_vips_picture(const Content& content);

/// The two functions below do the work of read_picture_header() and read_picture() for libvips's
/// formats. An `orientation` replaces the file's own.
std::optional<PictureHeader> read_vips_header(const Content& content,
                                              std::optional<media::Orientation> orientation = {});
void read_vips_picture(const Content& content, const media::Rendering& rendering, int reduction,
                       const UsePicture& use, std::optional<media::Orientation> orientation = {});

}  // namespace percepta::io
