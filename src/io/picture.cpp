#include "io/picture.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vips/vips8>

#include "base/error.h"

namespace percepta::io {
namespace {

using vips::VImage;

void start_vips() {
  static const bool kStarted = [] {
    g_log_set_handler(
        "VIPS", G_LOG_LEVEL_WARNING, [](const gchar*, GLogLevelFlags, const gchar*, gpointer) {},
        nullptr);
    return vips_init("percepta") == 0;
  }();
  if (!kStarted) fail(Fault::kInternal, "libvips does not start: {}", vips_error_buffer());
}

/// libvips has more loaders, some of which follow references to other files.
bool is_listed(std::string_view bytes) {
  const char* found =
      bytes.empty() ? nullptr : vips_foreign_find_load_buffer(bytes.data(), bytes.size());
  vips_error_clear();
  if (found == nullptr) return false;
  const std::string_view loader = vips_nickname_find(g_type_from_name(found));
  constexpr std::array<std::string_view, 6> kLoaders{"jpegload", "pngload",  "webpload",
                                                     "gifload",  "tiffload", "heifload"};
  return std::ranges::any_of(kLoaders,
                             [&](std::string_view name) { return loader.starts_with(name); }) ||
         (loader.starts_with("magickload") && bytes.starts_with("BM"));
}

[[noreturn]] void report_damage() {
  const std::unique_ptr<char, decltype(&g_free)> text(vips_error_buffer_copy(), g_free);
  const std::string_view cause = text.get();
  fail(Fault::kInput, "the picture is damaged or cut short ({}); get a whole copy",
       cause.substr(0, cause.find('\n')));
}

/// A picture that borrows its bytes, and so must leave nothing in libvips's cache.
class Loaded {
 public:
  Loaded(std::string_view bytes, VipsAccess access)
      : image_(VImage::new_from_buffer(bytes.data(), bytes.size(), "",
                                       VImage::option()
                                           ->set("access", access)
                                           ->set("memory", access == VIPS_ACCESS_RANDOM)
                                           ->set("fail_on", VIPS_FAIL_ON_TRUNCATED))) {}
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() { vips_image_invalidate_all(image_.get_image()); }

  const VImage& image() const { return image_; }
  int orientation() const { return vips_image_get_orientation(image_.get_image()); }

 private:
  VImage image_;
};

VImage rounded(const VImage& image) { return image.rint().cast(VIPS_FORMAT_UCHAR); }

VImage as_rgb(VImage image, media::Colour background) {
  if (image.interpretation() == VIPS_INTERPRETATION_CMYK &&
      image.get_typeof(VIPS_META_ICC_NAME) == 0) {
    // With no profile to go by, inks are plain complements, as in Pillow.
    const VImage light =
        image.cast(VIPS_FORMAT_UCHAR, VImage::option()->set("shift", true)).invert();
    return rounded(light.extract_band(0, VImage::option()->set("n", kRgb)) * light[3] / 255);
  }
  image = image.colourspace(VIPS_INTERPRETATION_sRGB);
  if (image.bands() > kRgb) {
    const std::vector<double> behind(background.begin(), background.end());
    image = image.extract_band(0, VImage::option()->set("n", kRgb + 1)).cast(VIPS_FORMAT_FLOAT);
    return rounded(
        image.flatten(VImage::option()->set("background", behind)->set("max_alpha", 255.0)));
  }
  return image.format() == VIPS_FORMAT_UCHAR ? image : rounded(image);
}

}  // namespace

std::optional<Size> picture_size(std::string_view bytes) try {
  start_vips();
  if (!is_listed(bytes)) return std::nullopt;
  const Loaded header(bytes, VIPS_ACCESS_SEQUENTIAL);
  const Size stored{header.image().width(), header.image().height()};
  return header.orientation() > 4 ? Size{stored.height, stored.width} : stored;
} catch (const vips::VError&) {
  report_damage();
}

media::Image decode_picture(std::string_view bytes, media::Colour background) try {
  start_vips();
  const bool is_upright = Loaded(bytes, VIPS_ACCESS_SEQUENTIAL).orientation() == 1;
  const Loaded loaded(bytes, is_upright ? VIPS_ACCESS_SEQUENTIAL : VIPS_ACCESS_RANDOM);
  const VImage rgb = as_rgb(loaded.image().autorot(), background);
  if (rgb.bands() != kRgb)
    fail(Fault::kInput, "a picture of {} channels cannot be read; save it as RGB", rgb.bands());
  media::Image image({rgb.width(), rgb.height()});
  rgb.write(VImage::new_from_memory(image.at(0, 0), image.size().area() * kRgb, rgb.width(),
                                    rgb.height(), kRgb, VIPS_FORMAT_UCHAR));
  return image;
} catch (const vips::VError&) {
  report_damage();
}

std::string encode_png(const media::Image& image) {
  start_vips();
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
