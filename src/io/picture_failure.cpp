#include "io/picture_failure.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "io/tags.h"

namespace percepta::io {
namespace {

[[noreturn]] void fail_as_unsupported(const std::string& kind) {
  fail(Fault::kInput, "libvips cannot read this kind of image ({}); save it as PNG or JPEG", kind);
}

[[noreturn]] void explain_jpeg(const Content& content) {
  if (const std::optional<JpegFrame> frame = jpeg_frame(content)) {
    constexpr int kProgressive = 2;  // It follows the baseline and the extended process.
    if (frame->process > kProgressive)
      fail_as_unsupported("a lossless, hierarchical or arithmetic-coded JPEG");
    if (frame->bits == 12) fail_as_unsupported("a JPEG of 12 bits");
    if (frame->channels == 2) fail_as_unsupported("a JPEG of 2 channels");
  }
  fail_as_damaged_picture();
}

/// Returns if the TIFF is whole and has none of the features that libvips is known to lack.
void explain_tiff(const Content& content) {
  const auto first_of = [&](TiffTag tag) {
    const std::vector<uint64_t> values = tiff_tag(content, tag);
    return values.empty() ? 1 : values.front();  // The tags below all default to 1.
  };
  if (is_cut_tiff(content)) fail_as_damaged_picture();
  if (const uint64_t bits = first_of(TiffTag::kBitsPerSample);
      !std::has_single_bit(bits) || bits > 32)
    fail_as_unsupported(fmt::format("a TIFF of {} bits", bits));
  if (first_of(TiffTag::kPlanarConfiguration) == 2 &&
      !tiff_tag(content, TiffTag::kTileOffsets).empty())
    fail_as_unsupported("a TIFF in tiled separate planes");
  // These are none, three of fax, LZW, JPEG, two of Deflate, and PackBits.
  constexpr std::array<uint64_t, 9> kUsual{1, 2, 3, 4, 5, 7, 8, 32946, 32773};
  if (const uint64_t scheme = first_of(TiffTag::kCompression);
      std::ranges::count(kUsual, scheme) == 0)
    fail_as_unsupported(fmt::format("a TIFF with compression scheme {}", scheme));
}

}  // namespace

void explain_failure(const Content& content, std::string_view loader, const VipsFailure& failure) {
  std::string_view remedy =
      "if other programs show it, save it as PNG or JPEG, and if not, get a complete copy";
  if (loader == loaders::kJpeg) {
    explain_jpeg(content);
  } else if (loader == loaders::kTiff) {
    explain_tiff(content);
  } else if (loader == loaders::kHeif && !is_cut_heif(content)) {
    if (vips_version(0) == 8 && vips_version(1) < 18) {
      remedy =
          "the layout of iOS 18 needs libheif 1.19 or later, and a side over 16,384 needs libvips "
          "8.18 or later; update those, or save it as JPEG";
    }
  } else if (loader != loaders::kJxl) {
    fail_as_damaged_picture();
  } else if (vips_version(0) == 8 && vips_version(1) < 18) {
    remedy =
        "libjxl 0.7 fails on some large images from later encoders, so use Percepta's packages or "
        "a later libjxl, or save it as JPEG; if those fail too, get a complete copy";
  }
  fail(Fault::kInput, "libvips cannot decode this image ({}); {}",
       failure.message.empty() ? "encode it by itself to see libvips's reason" : failure.message,
       remedy);
}

}  // namespace percepta::io
