#include "io/vips_picture.h"

#include <algorithm>
#include <cmath>

#include "base/date.h"
#include "base/error.h"
#include "io/heif.h"
#include "io/picture_failure.h"
#include "io/picture_samples.h"
#include "io/raw.h"
#include "io/tags.h"
#include "media/resize.h"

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
  Loaded(const Content& content, std::string_view loader, int directory, VipsAccess access,
         int reduction = 1)
      : input_(content) {
    // libvips 8.18 calls a TIFF's missing lines and a PNG's wrong checksum mere errors, and would
    // otherwise go on.
    const bool is_strict = loader == kTiff || loader == kPng;
    const HeifHeader heif = loader == kHeif ? read_heif_header(content) : HeifHeader();
    coding_ = loader == kPng ? png_coding(content) : heif.coding;
    int flags = 0;
    vips::VOption* const options =
        VImage::option()
            ->set("source", input_.get())
            ->set("access", access)
            ->set("memory", access == VIPS_ACCESS_RANDOM)
            ->set("fail_on", is_strict ? VIPS_FAIL_ON_ERROR : VIPS_FAIL_ON_TRUNCATED)
            ->set("flags", &flags)
            ->set("out", &image_);
    if (directory > 0) options->set("page", directory);
    if (reduction > 1) options->set("shrink", reduction);
    // libvips 8.17 began to refuse a TIFF that takes over 50 MB to read, as layers or one large
    // strip do. libtiff still holds each part to the file's size.
    const bool limits_tiffs = vips_version(0) > 8 || vips_version(1) >= 17;
    if (heif.has_many_tiles || (loader == kTiff && limits_tiffs)) options->set("unlimited", true);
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
  std::optional<Cicp> coding() const { return coding_; }
  /// Whether libvips will decode the whole picture into memory first, which it does on its threads.
  bool needs_threads() const { return needs_threads_; }

 private:
  VipsInput input_;
  VImage image_;
  int orientation_;
  std::optional<Cicp> coding_;
  bool needs_threads_;
};

/// Whether a TIFF's first picture is only a thumbnail of some other data, as in a raw file that
/// LibRaw does not know.
bool is_only_a_thumbnail(const Content& content, Size size) {
  const std::vector<uint64_t> type = tiff_tag(content, TiffTag::kSubfileType);
  return std::max(size.width, size.height) < kLeastPreviewSide &&
         (!tiff_tag(content, TiffTag::kDngVersion).empty() || (!type.empty() && type[0] % 2 == 1));
}

/// A fax's pixels are oblong. Viewers heed a TIFF's two resolutions, and those of no other format.
Size in_square_pixels(const VImage& image, std::string_view loader) {
  constexpr double kMostRatio = 8;
  constexpr double kLeastRatio = 1.01;
  Size size{image.width(), image.height()};
  const auto [coarser, finer] = std::minmax({image.xres(), image.yres()});
  const double ratio = finer / coarser;
  if (loader != kTiff || !(ratio > kLeastRatio && ratio <= kMostRatio)) return size;
  int& side = image.xres() < image.yres() ? size.width : size.height;
  side = static_cast<int>(std::lround(side * ratio));
  return size;
}

PictureHeader header_of(const Content& content, std::string_view loader, const VipsChoice& choice) {
  const Loaded loaded(content, loader, choice.directory, VIPS_ACCESS_SEQUENTIAL);
  const VImage& image = loaded.image();
  const Size stored{image.width(), image.height()};
  const Size square = in_square_pixels(image, loader);
  PictureHeader header{.orientation = choice.orientation.value_or(loaded.orientation()),
                       .has_float_samples = vips_band_format_isfloat(image.format()) != 0,
                       .has_alpha = image.has_alpha(),
                       .has_oblong_pixels = square != stored,
                       .is_srgb = PictureColours(image, loaded.coding()).is_srgb()};
  header.size = header.orientation(square);
  // The other decoders hold the whole picture, and some a second copy as well.
  const bool streams = (loader == kJpeg || loader == kPng) && image.get_typeof("interlaced") == 0;
  if (!streams) {
    const auto pixel = static_cast<int64_t>(VIPS_IMAGE_SIZEOF_PEL(image.get_image()));
    header.decoding_bytes =
        2 * std::min(square.area(), media::kMaxPixels) * std::max<int64_t>(pixel, kRgb);
  }
  if (loader == kJpeg) header.most_reduction = 8;
  constexpr const char* kTaken = "exif-ifd2-DateTimeOriginal";
  if (image.get_typeof(kTaken) != 0) header.date = date_in(image.get_string(kTaken));
  if (loader == kTiff && choice.directory == 0 && is_only_a_thumbnail(content, stored)) {
    fail(Fault::kInput,
         "this is a camera's raw file, of which only a preview of {} x {} can be read; export "
         "it as JPEG",
         stored.width, stored.height);
  }
  if (loader == kTiff && lacks_a_range(image)) {
    header.warnings.emplace_back(
        "its pixel values have no standard range, so white is taken to be 255, or 1 if none is "
        "much higher; save it in 8 or 16 bits to be sure");
  }
  return header;
}

}  // namespace

bool is_vips_picture(const Content& content) {
  bool is_one = false;
  try_with_vips([&] { is_one = !loader_of(content).empty(); });
  return is_one;
}

std::optional<PictureHeader> read_vips_header(const Content& content, const VipsChoice& choice) {
  std::optional<PictureHeader> header;
  with_loader(content,
              [&](std::string_view loader) { header = header_of(content, loader, choice); });
  return header;
}

void read_vips_picture(const Content& content, const media::Rendering& rendering, int reduction,
                       const UsePicture& use, const VipsChoice& choice) {
  const bool is_known = with_loader(content, [&](std::string_view loader) {
    // Finding a TIFF's range takes a pass of its own.
    const bool streams =
        loader != kTiff ||
        !lacks_a_range(Loaded(content, loader, choice.directory, VIPS_ACCESS_SEQUENTIAL).image());
    const Loaded loaded(content, loader, choice.directory,
                        streams ? VIPS_ACCESS_SEQUENTIAL : VIPS_ACCESS_RANDOM, reduction);
    if (loaded.needs_threads()) claim_vips_threads();
    const VImage& stored = loaded.image();
    const media::Orientation turn = choice.orientation.value_or(loaded.orientation());
    media::PictureReader picture = reader_of(
        loader == kTiff ? samples_of_tiff(stored, content, choice.directory) : stored,
        rendering.applies_profiles ? PictureColours(stored, loaded.coding()) : PictureColours(),
        rendering.background, turn);
    if (const Size square = in_square_pixels(stored, loader); square != picture.stored_size()) {
      picture = media::PictureReader(
          media::resize(picture.read_stored().view(), square, media::Filter::kBicubic, 1), turn,
          picture.conversion());
    }
    use(picture);
  });
  if (!is_known) fail(Fault::kInput, "the file changed while it was read; try again");
}

}  // namespace percepta::io
