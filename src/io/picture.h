#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/content.h"
#include "media/orientation.h"

namespace percepta::io {

inline constexpr std::string_view kPictureFormats =
    "JPEG, PNG, WebP, GIF, TIFF, BMP, HEIC, AVIF or JPEG XL";

struct PictureHeader {
  Size size;                   ///< The size once the picture is upright.
  int64_t decoding_bytes = 0;  ///< The most memory that decoding takes, besides the result.
  std::vector<std::string> warnings;
  int most_reduction = 1;  ///< The largest `reduction` that decode_picture() allows.
  media::Orientation orientation;
  bool has_float_samples = false;
};

/// Whether the content is in one of kPictureFormats. A camera's raw file with only a thumbnail is
/// not.
bool is_picture(const Content& content);

/// Empty if the content is in none of kPictureFormats.
std::optional<PictureHeader> read_picture_header(const Content& content);

/// Decodes held content to its first frame, upright, in 8-bit RGB, and laid over `background`.
/// The sides are divided by `reduction`, a power of two that its header allows, and rounded down:
/// the last columns and lines are dropped, before it is turned.
media::Image decode_picture(const Content& content, media::Colour background, int reduction = 1);

std::string encode_png(const media::Image& image);

}  // namespace percepta::io
