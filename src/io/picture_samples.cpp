#include "io/picture_samples.h"

#include <algorithm>

#include "base/error.h"
#include "io/tags.h"
#include "io/tone_mapping.h"

namespace percepta::io {
namespace {

using vips::VImage;

VImage bands_of(const VImage& image, int first, int count) {
  return image.extract_band(first, VImage::option()->set("n", count));
}

VImage rounded(const VImage& image) { return image.rint().cast(VIPS_FORMAT_UCHAR); }

/// Scales samples to 8 bits, and infers white from the values that the picture holds. Resampling
/// may have left those a little outside their range.
VImage in_eight_bits(const VImage& image) {
  constexpr double kSlack = 0.25;
  const double lowest = image.min();
  const double highest = image.max();
  const bool is_float = vips_band_format_isfloat(image.format()) != 0;
  const double white = is_float && highest <= 1 + kSlack ? 1 : 255;
  if (!(lowest >= -kSlack * white && highest <= (1 + kSlack) * white)) {
    fail(Fault::kInput,
         "its values run from {:g} to {:g}, and nothing says which is white; scale it to 8 or 16 "
         "bits",
         lowest, highest);
  }
  // With a profile, floats are linear light, as image editors save them.
  if (white == 1 && image.interpretation() == VIPS_INTERPRETATION_scRGB &&
      image.get_typeof(VIPS_META_ICC_NAME) != 0)
    return image;
  const VipsInterpretation kind = image.interpretation() == VIPS_INTERPRETATION_CMYK
                                      ? VIPS_INTERPRETATION_CMYK
                                  : image.bands() < kRgb ? VIPS_INTERPRETATION_B_W
                                                         : VIPS_INTERPRETATION_sRGB;
  return rounded(image * (255 / white)).copy(VImage::option()->set("interpretation", kind));
}

/// Drops the extra channels that a TIFF does not mark as alpha, since libvips would take the first
/// extra channel for alpha anyway.
VImage without_spare_channels(const VImage& image, const Content& content, int directory) {
  const std::vector<uint64_t> kinds = tiff_tag(content, TiffTag::kExtraSamples, directory);
  const int colours = image.bands() - static_cast<int>(kinds.size());
  if (kinds.empty() || (colours != 1 && colours < kRgb)) return image;
  const auto alpha = std::ranges::find_if(kinds, [](uint64_t kind) { return kind != 0; });
  const VImage opaque = bands_of(image, 0, colours);
  return alpha == kinds.end()
             ? opaque
             : opaque.bandjoin(image[colours + static_cast<int>(alpha - kinds.begin())]);
}

/// Converts to 8-bit RGB, or to RGBA if the picture has alpha.
VImage as_rgb(VImage image) {
  constexpr int kInks = 4;
  if (image.interpretation() == VIPS_INTERPRETATION_CMYK &&
      image.get_typeof(VIPS_META_ICC_NAME) == 0) {
    // With no profile to go by, inks are plain complements, as in Pillow.
    const VImage bytes = image.cast(VIPS_FORMAT_UCHAR, VImage::option()->set("shift", true));
    const VImage light = bytes.invert();
    image = rounded(bands_of(light, 0, kRgb) * light[kRgb] / 255);
    if (bytes.bands() > kInks) image = image.bandjoin(bytes[kInks]);
    image = image.copy(VImage::option()->set("interpretation", VIPS_INTERPRETATION_sRGB));
  }
  image = image.colourspace(VIPS_INTERPRETATION_sRGB);
  if (image.bands() > kRgb + 1) image = bands_of(image, 0, kRgb + 1);
  return image.format() == VIPS_FORMAT_UCHAR ? image : rounded(image);
}

/// The same in 16 bits. Floats have white at 1.
VImage as_deep_rgb(VImage image) {
  const bool is_float = vips_band_format_isfloat(image.format()) != 0;
  if (image.format() != VIPS_FORMAT_USHORT)
    image = (image * (is_float ? 65535 : 257)).rint().cast(VIPS_FORMAT_USHORT);
  if (image.bands() < kRgb) image = image[0].bandjoin(image[0]).bandjoin(image);
  return image.bands() > kRgb + 1 ? bands_of(image, 0, kRgb + 1) : image;
}

/// libvips makes and frees aligned buffers for each request, and glibc leaves a few
/// hundred of those unused. So the requests are for few lines, or those would outweigh the picture.
ImageView decode_lines(VipsRegion* region, int top, int count, std::vector<uint8_t>& storage) {
  constexpr int kLinesARequest = 2;
  const int width = region->im->Xsize;
  const auto line = static_cast<int64_t>(VIPS_IMAGE_SIZEOF_LINE(region->im));
  storage.resize(line * count);
  for (int y = 0; y < count; ++y) {
    const VipsRect lines{0, top + y, width, std::min(kLinesARequest, count - y)};
    if (y % kLinesARequest == 0 && vips_region_prepare(region, &lines) != 0) throw vips::VError();
    std::copy_n(VIPS_REGION_ADDR(region, 0, top + y), line, &storage[y * line]);
  }
  return {storage.data(), {width, count}, line};
}

}  // namespace

bool lacks_a_range(const VImage& tiff) {
  const VipsInterpretation kind = tiff.interpretation();
  return tiff.format() != VIPS_FORMAT_UCHAR && tiff.format() != VIPS_FORMAT_USHORT &&
         kind != VIPS_INTERPRETATION_LAB && kind != VIPS_INTERPRETATION_LABS &&
         kind != VIPS_INTERPRETATION_XYZ;
}

VImage samples_of_tiff(const VImage& tiff, const Content& content, int directory) {
  const VImage samples = without_spare_channels(tiff, content, directory);
  return lacks_a_range(samples) ? in_eight_bits(samples) : samples;
}

PictureColours::PictureColours(const VImage& image, std::optional<Cicp> coding)
    : profile_(profile_of(image)), coding_(coding.value_or(Cicp())) {
  // libvips converts inks and L*a*b* itself.
  constexpr std::array kOfLight{VIPS_INTERPRETATION_sRGB,  VIPS_INTERPRETATION_RGB,
                                VIPS_INTERPRETATION_RGB16, VIPS_INTERPRETATION_scRGB,
                                VIPS_INTERPRETATION_B_W,   VIPS_INTERPRETATION_GREY16};
  if (std::ranges::count(kOfLight, image.interpretation()) == 0) profile_ = {};
  // A grey profile that was left in a picture of colours would take them away.
  constexpr size_t kColourSpace = 16;
  if (image.bands() >= kRgb && profile_.find("GRAY") == kColourSpace) profile_ = {};
  if (!is_hdr() && !profile_.empty()) coding_ = hdr_coding_of_profile(profile_).value_or(Cicp());
}

bool PictureColours::needs_16_bits(const VImage& image) const {
  if (is_hdr()) return true;
  if (image.format() == VIPS_FORMAT_UCHAR || is_srgb()) return false;
  return image.format() != VIPS_FORMAT_USHORT || is_linear_profile(profile_);
}

media::ColourConversion PictureColours::conversion(PixelFormat format) const {
  if (is_hdr()) return tone_mapping(coding_, 0, SdrCurve::kSrgb, format.channels);
  return profile_.empty() ? conversion_from_primaries(coding_.primaries, format)
                          : conversion_from_profile(profile_, format);
}

/// Each input has its own thread already, and a child of fork lacks libvips's.
media::PictureReader reader_of(const VImage& samples, const PictureColours& colours,
                               const media::Background& background,
                               media::Orientation orientation) {
  const bool is_deep = colours.needs_16_bits(samples);
  const VImage rgb = is_deep ? as_deep_rgb(samples) : as_rgb(samples);
  const int channels = rgb.bands();
  if (channels < kRgb)
    fail(Fault::kInput, "an image of {} channels cannot be read; save it as RGB", channels);
  media::ColourConversion convert = colours.conversion({channels, is_deep});
  if (is_deep && !convert)
    fail(Fault::kInput, "its colour profile cannot be applied; convert it to sRGB");
  media::ColourConversion left_to_caller;
  if (!is_deep && channels == kRgb) std::swap(convert, left_to_caller);

  struct Strips {
    std::unique_ptr<VipsRegion, decltype(&g_object_unref)> region;
    std::vector<uint8_t> decoded;
    std::vector<uint8_t> converted;
    media::Image flattened;
  };
  const auto strips =
      std::make_shared<Strips>(Strips{{vips_region_new(rgb.get_image()), g_object_unref}});
  if (!strips->region) throw vips::VError();
  const Size size{rgb.width(), rgb.height()};
  const Point corner = orientation.corner_on_background(size);
  const auto decode = [=](int top, int count) {
    ImageView strip = decode_lines(strips->region.get(), top, count, strips->decoded);
    if (convert) strip = convert_lines(convert, strip, channels, strips->converted);
    if (channels == kRgb) return strip;
    strips->flattened = media::Image::flattened(strip.data, strip.size, strip.stride, background,
                                                {corner.x, corner.y + top});
    return strips->flattened.view();
  };
  return {size, orientation, std::move(left_to_caller), decode};
}

}  // namespace percepta::io
