// Converts pixels to sRGB with Little CMS.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "media/colour_conversion.h"

namespace percepta::io {

/// How colours are coded, in the numbers of ITU-T H.273, which clips, HEIF and PNG share.
struct Cicp {
  static constexpr int kPq = 16;
  static constexpr int kHlg = 18;

  int primaries = 1;
  int transfer = 13;

  bool is_hdr() const { return transfer == kPq || transfer == kHlg; }
};

/// The pixels that a conversion takes. It gives 8-bit ones with the same channels.
struct PixelFormat {
  int channels = kRgb;  ///< A fourth is alpha, which is kept.
  bool has_16_bits = false;
};

/// Returns nothing if the profile is sRGB's, to within a level, or is one that viewers ignore: a
/// damaged one, or one for neither RGB nor grey.
media::ColourConversion conversion_from_profile(std::string_view profile, PixelFormat format = {});

/// Converts from the wide primaries of BT.2020 or P3, and returns nothing for any others.
media::ColourConversion conversion_from_primaries(int primaries, PixelFormat format = {});

/// Converts lines of pixels into `storage`, where they have no gap between them.
ImageView convert_lines(const media::ColourConversion& convert, ImageView pixels, int channels,
                        std::vector<uint8_t>& storage);

/// Whether the profile's samples are nearly proportional to light, so that 8 bits would lose the
/// shadows.
bool is_linear_profile(std::string_view profile);

/// The HDR coding that the profile stands for, if it does.
std::optional<Cicp> hdr_coding_of_profile(std::string_view profile);

/// Row i is the linear sRGB of primary i at full strength.
using PrimaryMatrix = std::array<std::array<float, kRgb>, kRgb>;
PrimaryMatrix matrix_of_primaries(int primaries);

}  // namespace percepta::io
