#include "io/picture.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "io/tags.h"
#include "io/vips.h"

namespace percepta::io {
namespace {

using vips::VImage;

constexpr std::string_view kJpeg = "jpegload_source";
constexpr std::string_view kPng = "pngload_source";
constexpr std::string_view kTiff = "tiffload_source";
constexpr std::string_view kHeif = "heifload_source";
constexpr std::string_view kBmp = "magickload_buffer";

/// Empty if no listed loader takes it. libvips has more, some of which open other files.
std::string_view loader_of(const Content& content) {
  const VipsInput input(content);
  for (const std::string_view name :
       {kJpeg, kPng, {"webpload_source"}, {"gifload_source"}, kTiff, kHeif, {"jxlload_source"}}) {
    const bool takes_it =
        vips_foreign_is_a_source(std::string(name).c_str(), input.get().get_source()) != 0;
    vips_error_clear();
    if (takes_it) return name;
  }
  return is_avif_sequence(content) ? kHeif : bmp_size(content) ? kBmp : "";
}

/// A picture that borrows its bytes, and so must leave nothing in libvips's cache.
class Loaded {
 public:
  Loaded(const Content& content, std::string_view loader, VipsAccess access, int reduction = 1)
      : input_(content) {
    const auto load = [&](vips::VOption* input) {
      // libvips 8.18 calls a TIFF's missing lines and a PNG's wrong checksum mere errors, and
      // would otherwise go on.
      const bool is_strict = loader == kTiff || loader == kPng;
      VImage::call(std::string(loader).c_str(),
                   input->set("access", access)
                       ->set("memory", access == VIPS_ACCESS_RANDOM)
                       ->set("fail_on", is_strict ? VIPS_FAIL_ON_ERROR : VIPS_FAIL_ON_TRUNCATED)
                       ->set("out", &image_));
    };
    if (loader == kBmp) {
      const std::unique_ptr<VipsArea, decltype(&vips_area_unref)> bytes(
          VIPS_AREA(vips_blob_copy(content.held().data(), content.held().size())), vips_area_unref);
      load(VImage::option()->set("buffer", reinterpret_cast<VipsBlob*>(bytes.get())));
    } else if (reduction > 1) {
      load(VImage::option()->set("source", input_.get())->set("shrink", reduction));
    } else {
      load(VImage::option()->set("source", input_.get()));
    }
    orientation_ = vips_image_get_orientation(image_.get_image());
    if (loader == kPng) orientation_ = png_orientation(content).value_or(orientation_);
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() { vips_image_invalidate_all(image_.get_image()); }

  const VImage& image() const { return image_; }
  media::Turn turn() const { return media::Turn::of_exif(orientation_); }

 private:
  VipsInput input_;
  VImage image_;
  int orientation_;
};

VImage bands_of(const VImage& image, int first, int count) {
  return image.extract_band(first, VImage::option()->set("n", count));
}

VImage rounded(const VImage& image) { return image.rint().cast(VIPS_FORMAT_UCHAR); }

/// A raw file's first picture is only its preview.
bool is_raw(const Content& content, std::string_view loader) {
  if (loader != kTiff) return false;
  const std::vector<uint64_t> type = tiff_tag(content, TiffTag::kSubfileType);
  return !tiff_tag(content, TiffTag::kDngVersion).empty() || (!type.empty() && type[0] % 2 == 1);
}

bool is_thumbnail(const VImage& image) { return std::max(image.width(), image.height()) < 1024; }

/// Floats, and integers of 32 bits or with a sign. Those of JPEG XL and L*a*b* do have a range.
bool lacks_a_range(const VImage& image, std::string_view loader) {
  const VipsInterpretation kind = image.interpretation();
  return loader == kTiff && image.format() != VIPS_FORMAT_UCHAR &&
         image.format() != VIPS_FORMAT_USHORT && kind != VIPS_INTERPRETATION_LAB &&
         kind != VIPS_INTERPRETATION_LABS && kind != VIPS_INTERPRETATION_XYZ;
}

/// By the values that it holds. Resampling may leave them a little outside their range.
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

/// A TIFF says of each further channel whether it is alpha. libvips takes the first for it anyway.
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

VImage as_rgb(VImage image, media::Colour background) {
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
  if (image.bands() > kRgb) {
    const std::vector<double> behind(background.begin(), background.end());
    image = bands_of(image, 0, kRgb + 1).cast(VIPS_FORMAT_FLOAT);
    return rounded(
        image.flatten(VImage::option()->set("background", behind)->set("max_alpha", 255.0)));
  }
  return image.format() == VIPS_FORMAT_UCHAR ? image : rounded(image);
}

PictureHeader header_of(const Content& content, std::string_view loader) {
  const Loaded loaded(content, loader, VIPS_ACCESS_SEQUENTIAL);
  const VImage& image = loaded.image();
  const Size stored{image.width(), image.height()};
  PictureHeader header{.size = loaded.turn()(stored), .turn = loaded.turn()};
  header.has_float_samples = vips_band_format_isfloat(image.format()) != 0;
  // The other decoders, and turning, hold the whole picture, and some a second copy as well.
  const bool streams = (loader == kJpeg || loader == kPng) && !loaded.turn().changes() &&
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
  bool is_one = false;
  read_with_vips([&] {
    const std::string_view loader = loader_of(content);
    is_one = !loader.empty();
    if (!is_raw(content, loader)) return;
    try {
      is_one = !is_thumbnail(Loaded(content, loader, VIPS_ACCESS_SEQUENTIAL).image());
    } catch (const vips::VError&) {
      is_one = false;
    }
  });
  return is_one;
}

std::optional<PictureHeader> read_picture_header(const Content& content) {
  std::optional<PictureHeader> header;
  read_with_vips([&] {
    const std::string_view loader = loader_of(content);
    if (loader == kBmp) {
      constexpr int64_t kMagickBytes = 12;  // For a pixel.
      const Size size = bmp_size(content).value_or(Size{});
      header = {size, kMagickBytes * std::clamp<int64_t>(size.area(), 0, media::kMaxPixels)};
    } else if (!loader.empty()) {
      header = header_of(content, loader);
    }
  });
  return header;
}

media::Image decode_picture(const Content& content, media::Colour background, int reduction) {
  claim_vips_threads();
  media::Image image;
  read_with_vips([&] {
    const std::string_view loader = loader_of(content);
    if (loader.empty()) fail(Fault::kInput, "the file changed while it was read; try again");
    // Finding a TIFF's range takes a pass of its own.
    const bool streams =
        loader != kTiff ||
        !lacks_a_range(Loaded(content, loader, VIPS_ACCESS_SEQUENTIAL).image(), loader);
    const Loaded loaded(content, loader, streams ? VIPS_ACCESS_SEQUENTIAL : VIPS_ACCESS_RANDOM,
                        reduction);
    VImage pixels = loaded.image();
    if (loader == kTiff) pixels = without_spare_channels(pixels, content);
    if (lacks_a_range(pixels, loader)) pixels = in_eight_bits(pixels);
    const VImage rgb = as_rgb(pixels, background);
    if (rgb.bands() != kRgb)
      fail(Fault::kInput, "a picture of {} channels cannot be read; save it as RGB", rgb.bands());
    image = media::Image({rgb.width(), rgb.height()});
    rgb.write(VImage::new_from_memory(image.at(0, 0), image.size().area() * kRgb, rgb.width(),
                                      rgb.height(), kRgb, VIPS_FORMAT_UCHAR));
    // libvips would take as long to turn a photo as to decode it.
    if (loaded.turn().changes()) image = loaded.turn()(image.view());
  });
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
