#include "io/picture.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "io/bmp.h"
#include "io/picture_failure.h"
#include "io/tags.h"
#include "io/vips.h"

namespace percepta::io {
namespace {

using loaders::kHeif;
using loaders::kJpeg;
using loaders::kJxl;
using loaders::kPng;
using loaders::kTiff;
using vips::VImage;

/// The libvips loader for the content, or an empty name if none of those listed takes it. libvips
/// has more loaders, some of which open other files.
std::string_view loader_of(const Content& content) {
  const VipsInput input(content);
  for (const std::string_view name :
       {kJpeg, kPng, {"webpload_source"}, {"gifload_source"}, kTiff, kHeif, kJxl}) {
    const bool takes_it =
        vips_foreign_is_a_source(std::string(name).c_str(), input.get().get_source()) != 0;
    vips_error_clear();
    if (takes_it) return name;
  }
  return is_avif_sequence(content) ? kHeif : "";
}

/// Calls `body` with the content's loader, and names the cause if libvips fails. Returns false if
/// no loader takes the content.
bool with_loader(const Content& content, const std::function<void(std::string_view)>& body) {
  std::string_view loader;
  const std::optional<VipsFailure> failure = try_with_vips([&] {
    loader = loader_of(content);
    if (!loader.empty()) body(loader);
  });
  if (failure) explain_failure(content, loader, *failure);
  return !loader.empty();
}

/// A picture that libvips has opened. It borrows its bytes, and so must leave nothing in libvips's
/// cache.
class Loaded {
 public:
  Loaded(const Content& content, std::string_view loader, VipsAccess access, int reduction = 1)
      : input_(content) {
    // libvips 8.18 calls a TIFF's missing lines and a PNG's wrong checksum mere errors, and would
    // otherwise go on.
    const bool is_strict = loader == kTiff || loader == kPng;
    int flags = 0;
    vips::VOption* const options =
        VImage::option()
            ->set("source", input_.get())
            ->set("access", access)
            ->set("memory", access == VIPS_ACCESS_RANDOM)
            ->set("fail_on", is_strict ? VIPS_FAIL_ON_ERROR : VIPS_FAIL_ON_TRUNCATED)
            ->set("flags", &flags)
            ->set("out", &image_);
    if (reduction > 1) options->set("shrink", reduction);
    VImage::call(std::string(loader).c_str(), options);
    needs_threads_ = access == VIPS_ACCESS_RANDOM ||
                     (flags & (VIPS_FOREIGN_SEQUENTIAL | VIPS_FOREIGN_PARTIAL)) == 0;
    orientation_ = vips_image_get_orientation(image_.get_image());
    if (loader == kPng) orientation_ = png_orientation(content).value_or(orientation_);
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() { vips_image_invalidate_all(image_.get_image()); }

  const VImage& image() const { return image_; }
  media::Orientation orientation() const { return media::Orientation::of_exif(orientation_); }
  /// Whether libvips will decode the whole picture into memory first, which it does on its threads.
  bool needs_threads() const { return needs_threads_; }

 private:
  VipsInput input_;
  VImage image_;
  int orientation_;
  bool needs_threads_;
};

VImage bands_of(const VImage& image, int first, int count) {
  return image.extract_band(first, VImage::option()->set("n", count));
}

VImage rounded(const VImage& image) { return image.rint().cast(VIPS_FORMAT_UCHAR); }

/// Whether this is a camera's raw file, whose first picture is only a preview.
bool is_raw(const Content& content, std::string_view loader) {
  if (loader != kTiff) return false;
  const std::vector<uint64_t> type = tiff_tag(content, TiffTag::kSubfileType);
  return !tiff_tag(content, TiffTag::kDngVersion).empty() || (!type.empty() && type[0] % 2 == 1);
}

bool is_thumbnail(const VImage& image) { return std::max(image.width(), image.height()) < 1024; }

/// Whether the samples have no agreed value for white: a TIFF's floats, and its integers of 32 bits
/// or with a sign. Those of JPEG XL and L*a*b* do have one.
bool lacks_a_range(const VImage& image, std::string_view loader) {
  const VipsInterpretation kind = image.interpretation();
  return loader == kTiff && image.format() != VIPS_FORMAT_UCHAR &&
         image.format() != VIPS_FORMAT_USHORT && kind != VIPS_INTERPRETATION_LAB &&
         kind != VIPS_INTERPRETATION_LABS && kind != VIPS_INTERPRETATION_XYZ;
}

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
VImage without_spare_channels(const VImage& image, const Content& content) {
  const std::vector<uint64_t> kinds = tiff_tag(content, TiffTag::kExtraSamples);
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

/// Computes the pixels on the calling thread, a strip at a time, and lays any alpha over
/// `background`. Each input has its own thread already, and a child of fork lacks libvips's.
media::Image pixels_of(const VImage& rgb, media::Colour background) {
  constexpr int kStripLines = 16;
  if (rgb.bands() < kRgb)
    fail(Fault::kInput, "a picture of {} channels cannot be read; save it as RGB", rgb.bands());
  media::Image image({rgb.width(), rgb.height()});
  const std::unique_ptr<VipsRegion, decltype(&g_object_unref)> region(
      vips_region_new(rgb.get_image()), g_object_unref);
  if (!region) throw vips::VError();
  for (int top = 0; top < rgb.height(); top += kStripLines) {
    const VipsRect lines{0, top, rgb.width(), std::min(kStripLines, rgb.height() - top)};
    if (vips_region_prepare(region.get(), &lines) != 0) throw vips::VError();
    const ImageView strip{VIPS_REGION_ADDR(region.get(), 0, top),
                          {lines.width, lines.height},
                          static_cast<int64_t>(VIPS_REGION_LSKIP(region.get()))};
    if (rgb.bands() == kRgb) {
      image.paste(strip, {0, top});
    } else {
      image.paste(media::Image::flattened(strip.data, strip.size, strip.stride, background).view(),
                  {0, top});
    }
  }
  return image;
}

PictureHeader header_of(const Content& content, std::string_view loader) {
  const Loaded loaded(content, loader, VIPS_ACCESS_SEQUENTIAL);
  const VImage& image = loaded.image();
  const Size stored{image.width(), image.height()};
  PictureHeader header{.size = loaded.orientation()(stored), .orientation = loaded.orientation()};
  header.has_float_samples = vips_band_format_isfloat(image.format()) != 0;
  // The other decoders, and turning, hold the whole picture, and some a second copy as well.
  const bool streams = (loader == kJpeg || loader == kPng) && !loaded.orientation().changes() &&
                       image.get_typeof("interlaced") == 0;
  if (!streams) {
    header.decoding_bytes = 2 * std::min(stored.area(), media::kMaxPixels) *
                            static_cast<int64_t>(VIPS_IMAGE_SIZEOF_PEL(image.get_image()));
  }
  if (loader == kJpeg) header.most_reduction = 8;
  if (is_raw(content, loader)) {
    if (is_thumbnail(image)) {
      fail(Fault::kInput,
           "this is a camera's raw file, of which only a preview of {} x {} can be read; export "
           "it as JPEG",
           stored.width, stored.height);
    }
    header.warnings.emplace_back("this is a camera's raw file, so the preview in it is encoded");
  }
  if (lacks_a_range(image, loader)) {
    header.warnings.emplace_back(
        "its numbers have no agreed range, so white is taken to be 255, or 1 if none is much "
        "higher; save it in 8 or 16 bits to be sure");
  }
  return header;
}

}  // namespace

bool is_picture(const Content& content) {
  if (bmp_header(content)) return true;
  bool is_one = false;
  // A raw file that libvips cannot open stays no picture.
  try_with_vips([&] {
    const std::string_view loader = loader_of(content);
    is_one = is_raw(content, loader)
                 ? !is_thumbnail(Loaded(content, loader, VIPS_ACCESS_SEQUENTIAL).image())
                 : !loader.empty();
  });
  return is_one;
}

std::optional<PictureHeader> read_picture_header(const Content& content) {
  if (const std::optional<BmpHeader> bmp = bmp_header(content)) {
    // FFmpeg holds a copy of the file, and each pixel as decoded, as RGBA and as RGB.
    constexpr int64_t kBytesAPixel = 11;
    const int64_t pixels = std::clamp<int64_t>(bmp->size.area(), 0, media::kMaxPixels);
    return PictureHeader{bmp->size, content.size() + kBytesAPixel * pixels};
  }
  std::optional<PictureHeader> header;
  with_loader(content, [&](std::string_view loader) { header = header_of(content, loader); });
  return header;
}

media::Image decode_picture(const Content& content, media::Colour background, int reduction) {
  if (const std::optional<BmpHeader> bmp = bmp_header(content)) {
    if (bmp->is_cut_short) fail_as_damaged_picture();
    return decode_bmp(content, background);
  }
  media::Image image;
  const bool is_known = with_loader(content, [&](std::string_view loader) {
    // Finding a TIFF's range takes a pass of its own.
    const bool streams =
        loader != kTiff ||
        !lacks_a_range(Loaded(content, loader, VIPS_ACCESS_SEQUENTIAL).image(), loader);
    const Loaded loaded(content, loader, streams ? VIPS_ACCESS_SEQUENTIAL : VIPS_ACCESS_RANDOM,
                        reduction);
    if (loaded.needs_threads()) claim_vips_threads();
    VImage samples = loaded.image();
    if (loader == kTiff) samples = without_spare_channels(samples, content);
    if (lacks_a_range(samples, loader)) samples = in_eight_bits(samples);
    image = pixels_of(as_rgb(samples), background);
    // libvips would take as long to turn a photo as to decode it.
    if (loaded.orientation().changes()) image = loaded.orientation()(image.view());
  });
  if (!is_known) fail(Fault::kInput, "the file changed while it was read; try again");
  return image;
}

std::string encode_png(const media::Image& image) {
  start_vips();
  claim_vips_threads();
  const auto [width, height] = image.size();
  const VImage pixels(vips_image_new_from_memory_copy(image.view().data, image.size().area() * kRgb,
                                                      width, height, kRgb, VIPS_FORMAT_UCHAR));
  void* data = nullptr;
  size_t size = 0;
  pixels.write_to_buffer(".png", &data, &size);
  const std::unique_ptr<void, decltype(&g_free)> owner(data, g_free);
  return {static_cast<const char*>(data), size};
}

}  // namespace percepta::io
