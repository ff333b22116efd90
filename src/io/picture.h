#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/content.h"
#include "media/picture_reader.h"

namespace percepta::io {

inline constexpr std::string_view kPictureFormats =
    "JPEG, PNG, WebP, GIF, TIFF, BMP, HEIC, AVIF, JPEG XL or camera raw";

struct PictureHeader {
  Size size;                   ///< The size once the picture is upright.
  int64_t decoding_bytes = 0;  ///< The most memory that the decoder itself holds.
  std::vector<std::string> warnings;
  int most_reduction = 1;  ///< The largest `reduction` that read_picture() allows.
  media::Orientation orientation;
  bool has_float_samples = false;
  bool has_alpha = false;
  bool has_oblong_pixels = false;
  bool is_srgb = true;
  bool is_raw = false;
  std::string date;  ///< The day on which it was taken, or empty if the file does not say.
};

using UsePicture = std::function<void(media::PictureReader&)>;

/// Whether the content is in one of kPictureFormats.
bool is_picture(const Content& content);

/// Empty if the content is in none of kPictureFormats.
std::optional<PictureHeader> read_picture_header(const Content& content,
                                                 const media::Rendering& rendering = {});

/// Lets `use` read the first frame of held content, in 8-bit RGB and laid over the background. The
/// sides are divided by `reduction`, a power of two that its header allows, and rounded down: the
/// last columns and lines are dropped, before it is turned.
void read_picture(const Content& content, const media::Rendering& rendering, int reduction,
                  const UsePicture& use);

std::string encode_png(const media::Image& image);
std::string encode_jpeg(const media::Image& image);

}  // namespace percepta::io
