#include "io/picture.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "io/bmp.h"
#include "io/raw.h"
#include "io/tags.h"
#include "io/vips.h"
#include "io/vips_picture.h"

namespace percepta::io {
namespace {

VipsChoice orientation_for(const media::Rendering& rendering) {
  return {rendering.applies_orientation ? std::nullopt : std::optional(media::Orientation())};
}

/// Some cameras say only in the preview itself which way is up.
VipsChoice orientation_of_preview(const RawFile& raw) {
  return {raw.orientation().changes() ? std::optional(raw.orientation()) : std::nullopt};
}

/// Returns nothing unless the raw file has a JPEG that is more than a thumbnail.
std::optional<PictureHeader> header_of_preview(const RawFile& raw) try {
  const std::optional<Content>& preview = raw.jpeg_preview();
  if (!preview) return std::nullopt;
  std::optional<PictureHeader> header = read_vips_header(*preview, orientation_of_preview(raw));
  if (header && std::max(header->size.width, header->size.height) < kLeastPreviewSide)
    header.reset();
  return header;
} catch (const Failure&) {
  return std::nullopt;  // The sensor's data may still be whole.
}

PictureHeader header_of_raw(RawFile& raw) {
  std::optional<PictureHeader> header = header_of_preview(raw);
  if (!header) {
    header = {raw.orientation()(raw.size()), raw.decoding_bytes()};
    if (!raw.has_plain_preview()) {
      header->warnings.emplace_back(
          "this raw file has no large preview, so it is developed without the camera's own look; "
          "export it as JPEG if that matters");
    }
  }
  header->is_raw = true;
  if (header->date.empty()) header->date = raw.date();
  return *header;
}

/// `format` is a suffix, with libvips's options in brackets.
std::string encode_as(const char* format, const media::Image& image) {
  start_vips();
  claim_vips_threads();
  const auto [width, height] = image.size();
  const vips::VImage pixels(vips_image_new_from_memory_copy(
      image.view().data, image.size().area() * kRgb, width, height, kRgb, VIPS_FORMAT_UCHAR));
  void* data = nullptr;
  size_t size = 0;
  pixels.write_to_buffer(format, &data, &size);
  const std::unique_ptr<void, decltype(&g_free)> owner(data, g_free);
  return {static_cast<const char*>(data), size};
}

}  // namespace

bool is_picture(const Content& content) {
  return bmp_header(content) || looks_raw(content) || is_vips_picture(content);
}

std::optional<PictureHeader> read_picture_header(const Content& content,
                                                 const media::Rendering& rendering) {
  if (const std::optional<BmpHeader> bmp = bmp_header(content)) {
    // FFmpeg holds a copy of the file, and each pixel as decoded, as RGBA and as RGB.
    constexpr int64_t kBytesAPixel = 11;
    const int64_t pixels = std::clamp<int64_t>(bmp->size.area(), 0, media::kMaxPixels);
    return PictureHeader{bmp->size, content.size() + kBytesAPixel * pixels};
  }
  if (const std::unique_ptr<RawFile> raw = RawFile::open(content)) return header_of_raw(*raw);
  return read_vips_header(content, orientation_for(rendering));
}

void read_picture(const Content& content, const media::Rendering& rendering, int reduction,
                  const UsePicture& use) {
  if (const std::optional<BmpHeader> bmp = bmp_header(content)) {
    if (bmp->is_cut_short) fail_as_damaged_picture();
    media::PictureReader picture(decode_bmp(content, rendering.background));
    return use(picture);
  }
  std::unique_ptr<RawFile> raw = RawFile::open(content);
  if (!raw)
    return read_vips_picture(content, rendering, reduction, use, orientation_for(rendering));
  if (const std::optional<Content>& preview = raw->jpeg_preview();
      preview && header_of_preview(*raw))
    return read_vips_picture(*preview, rendering, reduction, use, orientation_of_preview(*raw));
  const media::Orientation orientation = raw->orientation();
  media::PictureReader picture(raw->pixels(), orientation);
  raw.reset();
  use(picture);
}

std::string encode_png(const media::Image& image) { return encode_as(".png", image); }
std::string encode_jpeg(const media::Image& image) { return encode_as(".jpg[Q=85]", image); }

}  // namespace percepta::io
