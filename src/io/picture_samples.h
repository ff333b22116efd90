// Turns the samples that libvips has decoded into 8-bit sRGB.
#pragma once

#include "io/colour.h"
#include "io/picture.h"
#include "io/vips.h"

namespace percepta::io {

/// Whether a TIFF's samples have no agreed value for white: floats, and integers of 32 bits or with
/// a sign. Those of L*a*b* do have one.
bool lacks_a_range(const vips::VImage& tiff);

/// A TIFF's colours and alpha, in a range that is known.
vips::VImage samples_of_tiff(const vips::VImage& tiff, const Content& content, int directory);

/// What a file says of its colours.
class PictureColours {
 public:
  /// The default constructor takes the pixels to be sRGB, whatever the file says.
  PictureColours() = default;
  /// The object borrows the image's ICC profile, so the image must outlive it. `coding` is from a
  /// PNG's cICP chunk or a HEIF's nclx box.
  PictureColours(const vips::VImage& image, std::optional<Cicp> coding);

  bool is_srgb() const { return !is_hdr() && !conversion({}); }
  bool is_hdr() const { return coding_.is_hdr(); }
  bool needs_16_bits(const vips::VImage& image) const;
  /// Returns nothing for sRGB.
  media::ColourConversion conversion(PixelFormat format) const;

 private:
  std::string_view profile_;
  Cicp coding_;
};

/// The reader computes the pixels on the thread that calls it, and lays any alpha over
/// `background`. It leaves the turning to our own code, since libvips would take as long for that
/// as for decoding.
media::PictureReader reader_of(const vips::VImage& samples, const PictureColours& colours,
                               const media::Background& background, media::Orientation orientation);

}  // namespace percepta::io
