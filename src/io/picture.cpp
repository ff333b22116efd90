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

/// Read here, since ImageMagick, which decodes BMP for libvips, cannot stop after the header.
std::optional<Size> bmp_size(const Content& content) {
  const auto field = [&]<class T>(int64_t offset, T value) {
    content.read(offset, sizeof value, &value);
    return value;
  };
  constexpr std::array kHeaderSizes{12, 40, 52, 56, 64, 108, 124};
  const int header = field(14, 0);
  if (field(0, std::array<char, 2>{}) != std::array{'B', 'M'} ||
      std::ranges::count(kHeaderSizes, header) == 0) {
    return std::nullopt;
  }
  if (header == 12) return Size{field(18, uint16_t{}), field(20, uint16_t{})};
  // The height is negative if the lines run downward.
  return Size{field(18, 0), std::abs(std::max(field(22, 0), -INT32_MAX))};
}

/// Content as libvips reads it.
class Source {
 public:
  explicit Source(const Content& content)
      : cursor_(content), source_(VIPS_SOURCE(vips_source_custom_new())) {
    g_signal_connect(source_.get_source(), "read", G_CALLBACK(read), &cursor_);
    g_signal_connect(source_.get_source(), "seek", G_CALLBACK(seek), &cursor_);
  }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() { g_signal_handlers_disconnect_by_data(source_.get_source(), &cursor_); }

  const vips::VSource& get() const { return source_; }

  /// Null if no listed loader takes it. libvips has more, some of which open other files.
  const char* loader() const {
    for (const char* name : {"jpegload_source", "pngload_source", "webpload_source",
                             "gifload_source", "tiffload_source", "heifload_source"}) {
      const bool takes_it = vips_foreign_is_a_source(name, source_.get_source()) != 0;
      vips_error_clear();
      if (takes_it) return name;
    }
    return nullptr;
  }

 private:
  static gint64 read(VipsSource* /*source*/, void* out, gint64 capacity, Cursor* cursor) {
    return cursor->read(out, capacity);
  }
  static gint64 seek(VipsSource* /*source*/, gint64 offset, int whence, Cursor* cursor) {
    return cursor->seek(offset, whence);
  }

  Cursor cursor_;
  vips::VSource source_;
};

[[noreturn]] void report_damage() {
  const std::unique_ptr<char, decltype(&g_free)> text(vips_error_buffer_copy(), g_free);
  const std::string_view cause = text.get();
  fail(Fault::kInput, "the picture is damaged or cut short ({}); get a whole copy",
       cause.substr(0, cause.find('\n')));
}

/// A picture that borrows its bytes, and so must leave nothing in libvips's cache.
class Loaded {
 public:
  Loaded(const Content& content, VipsAccess access) : source_(content) {
    const auto load = [&](const char* loader, vips::VOption* input) {
      // libvips 8.18 calls a TIFF's missing lines an error, and would otherwise leave them black.
      const bool is_tiff = std::string_view(loader).starts_with("tiff");
      VImage::call(loader,
                   input->set("access", access)
                       ->set("memory", access == VIPS_ACCESS_RANDOM)
                       ->set("fail_on", is_tiff ? VIPS_FAIL_ON_ERROR : VIPS_FAIL_ON_TRUNCATED)
                       ->set("out", &image_));
    };
    if (const char* loader = source_.loader()) {
      load(loader, VImage::option()->set("source", source_.get()));
    } else if (bmp_size(content)) {
      const std::unique_ptr<VipsArea, decltype(&vips_area_unref)> bytes(
          VIPS_AREA(vips_blob_copy(content.held().data(), content.held().size())), vips_area_unref);
      load("magickload_buffer",
           VImage::option()->set("buffer", reinterpret_cast<VipsBlob*>(bytes.get())));
    } else {
      fail(Fault::kInput, "the file changed while it was read; try again");
    }
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() { vips_image_invalidate_all(image_.get_image()); }

  const VImage& image() const { return image_; }
  int orientation() const { return vips_image_get_orientation(image_.get_image()); }

 private:
  Source source_;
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

std::optional<Size> picture_size(const Content& content) try {
  start_vips();
  if (Source(content).loader() == nullptr) return bmp_size(content);
  const Loaded header(content, VIPS_ACCESS_SEQUENTIAL);
  const Size stored{header.image().width(), header.image().height()};
  return header.orientation() > 4 ? Size{stored.height, stored.width} : stored;
} catch (const vips::VError&) {
  report_damage();
}

media::Image decode_picture(const Content& content, media::Colour background) try {
  start_vips();
  const bool is_upright = Loaded(content, VIPS_ACCESS_SEQUENTIAL).orientation() == 1;
  const Loaded loaded(content, is_upright ? VIPS_ACCESS_SEQUENTIAL : VIPS_ACCESS_RANDOM);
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
