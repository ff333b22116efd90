#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/content.h"
#include "media/image.h"

namespace percepta::io {

inline constexpr std::string_view kPictureFormats = "JPEG, PNG, WebP, GIF, TIFF, BMP, HEIC or AVIF";

/// The upright size, from the header alone. Nothing if it is in none of the formats.
std::optional<Size> picture_size(const Content& content);

/// Of content that is held: the first frame, upright, in 8-bit RGB, and laid over `background`.
media::Image decode_picture(const Content& content, media::Colour background);

std::string encode_png(const media::Image& image);

}  // namespace percepta::io
