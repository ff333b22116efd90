#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/content.h"
#include "media/turn.h"

namespace percepta::io {

inline constexpr std::string_view kPictureFormats =
    "JPEG, PNG, WebP, GIF, TIFF, BMP, HEIC, AVIF or JPEG XL";

struct PictureHeader {
  Size size;                   ///< Upright.
  int64_t decoding_bytes = 0;  ///< At most, besides the result.
  std::vector<std::string> warnings;
  int most_reduction = 1;  ///< A power of two.
  media::Turn turn;
  bool has_float_samples = false;
};

/// Whether it is in one of the formats. A camera's raw file with only a thumbnail is not.
bool is_picture(const Content& content);

/// Nothing if it is in none of the formats.
std::optional<PictureHeader> read_picture_header(const Content& content);

/// Of content that is held: the first frame, upright, in 8-bit RGB, and laid over `background`.
/// Its sides are divided by `reduction`, a power of two that its header allows, and rounded down:
/// the last columns and lines are dropped, before it is turned.
media::Image decode_picture(const Content& content, media::Colour background, int reduction = 1);

std::string encode_png(const media::Image& image);

}  // namespace percepta::io
