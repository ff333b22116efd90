#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/content.h"
#include "media/colour_conversion.h"
#include "media/orientation.h"

namespace percepta::io {

inline constexpr std::string_view kPictureFormats =
    "JPEG, PNG, WebP, GIF, TIFF, BMP, HEIC, AVIF, JPEG XL or camera raw";

struct PictureHeader {
  Size size;                   ///< The size once the picture is upright.
  int64_t decoding_bytes = 0;  ///< The most memory that decoding takes, besides the result.
  std::vector<std::string> warnings;
  int most_reduction = 1;  ///< The largest `reduction` that decode_picture() allows.
  media::Orientation orientation;
  bool has_float_samples = false;
  bool has_alpha = false;
  bool has_oblong_pixels = false;
  bool is_srgb = true;
  bool is_raw = false;
};

struct DecodedPicture {
  media::Image image;
  /// What the image still needs to be in sRGB, if anything. It is left to the caller, who may
  /// shrink the image first.
  media::ColourConversion conversion;
};

/// Whether the content is in one of kPictureFormats.
bool is_picture(const Content& content);

/// Empty if the content is in none of kPictureFormats.
std::optional<PictureHeader> read_picture_header(const Content& content);

/// Decodes held content to its first frame, upright, in 8-bit RGB, and laid over the background.
/// The sides are divided by `reduction`, a power of two that its header allows, and rounded down:
/// the last columns and lines are dropped, before it is turned.
DecodedPicture decode_picture(const Content& content, const media::Rendering& rendering,
                              int reduction = 1);

std::string encode_png(const media::Image& image);

}  // namespace percepta::io
