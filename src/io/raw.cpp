#include "io/raw.h"

#include <libraw/libraw.h>

#include <algorithm>

#include "base/date.h"
#include "base/error.h"
#include "io/tags.h"

namespace percepta::io {
namespace {

using namespace std::string_view_literals;
using Processed = std::unique_ptr<libraw_processed_image_t, void (*)(libraw_processed_image_t*)>;

bool is_tiff(const Content& content) {
  return has_text(content, 0, "II*\0"sv) || has_text(content, 0, "MM\0*"sv);
}

void require_success(int result) {
  if (result == LIBRAW_SUCCESS) return;
  if (result == LIBRAW_UNSUFFICIENT_MEMORY) throw std::bad_alloc();
  fail(Fault::kInput,
       "LibRaw {} cannot read this camera's raw file ({}); if other programs show it, export it as "
       "JPEG, and if not, get a complete copy",
       LibRaw::version(), result < 0 ? libraw_strerror(result) : "its data is damaged");
}

/// Empty unless it has 8-bit RGB.
media::Image image_of(const libraw_processed_image_t& bitmap) {
  const Size size{bitmap.width, bitmap.height};
  if (bitmap.colors != kRgb || bitmap.bits != 8 || bitmap.data_size < size.area() * kRgb) return {};
  return media::Image::copy_of({bitmap.data, size, int64_t{size.width} * kRgb});
}

}  // namespace

bool looks_raw(const Content& content) {
  // The raw files of Fujifilm, Olympus (three forms), Panasonic and Minolta start with these bytes.
  for (const std::string_view start :
       {"FUJIFILMCCD-RAW"sv, "IIRO"sv, "IIRS"sv, "MMOR"sv, "IIU\0"sv, "\0MRM"sv}) {
    if (has_text(content, 0, start)) return true;
  }
  if (has_text(content, 4, "ftypcrx ") || has_text(content, 6, "HEAPCCDR"))
    return true;  // Canon's.
  if (!is_tiff(content)) return false;
  constexpr uint64_t kColourFilterArray = 32803;
  const auto has = [&](TiffTag tag) { return !tiff_tag(content, tag).empty(); };
  return has_text(content, 8, "CR\2") || has(TiffTag::kDngVersion) ||
         (has(TiffTag::kMake) && has(TiffTag::kSubDirectories)) ||
         tiff_tag(content, TiffTag::kPhotometric) == std::vector{kColourFilterArray};
}

RawFile::RawFile(Content content) : content_(std::move(content)), raw_(std::make_unique<LibRaw>()) {
  content_.hold();
  raw_->set_dataerror_handler(nullptr, nullptr);  // The default one prints.
  libraw_output_params_t& options = raw_->imgdata.params;
  options.half_size = options.use_camera_wb = 1;
}

RawFile::~RawFile() = default;

std::unique_ptr<RawFile> RawFile::open(const Content& content) {
  if (!looks_raw(content)) return nullptr;
  auto file = std::make_unique<RawFile>(content);
  LibRaw& raw = *file->raw_;
  const std::string_view bytes = file->content_.held();
  const int result = raw.open_buffer(const_cast<char*>(bytes.data()), bytes.size());
  // LibRaw also takes some TIFFs that were only exported from a raw file.
  const bool has_sensor_data = raw.imgdata.idata.filters != 0 ||
                               raw.imgdata.idata.dng_version != 0 || has_text(content, 8, "CR\2");
  if (is_tiff(content) && (result != LIBRAW_SUCCESS || !has_sensor_data)) return nullptr;
  require_success(result);
  constexpr std::array kExifOfFlip{1, 2, 4, 3, 5, 8, 6, 7};
  file->orientation_ = media::Orientation::of_exif(kExifOfFlip.at(raw.imgdata.sizes.flip & 7));
  raw.imgdata.params.user_flip = 0;
  file->read_preview();
  return file;
}

void RawFile::read_preview() {
  if (raw_->unpack_thumb() != LIBRAW_SUCCESS) return;
  const libraw_thumbnail_t& preview = raw_->imgdata.thumbnail;
  if (preview.tformat == LIBRAW_THUMBNAIL_JPEG) {
    jpeg_preview_.emplace(std::string(preview.thumb, preview.tlength));
  } else if (std::max(preview.twidth, preview.theight) >= kLeastPreviewSide) {
    const Processed bitmap(raw_->dcraw_make_mem_thumb(), LibRaw::dcraw_clear_mem);
    if (bitmap && bitmap->type == LIBRAW_IMAGE_BITMAP) plain_preview_ = image_of(*bitmap);
  }
}

std::string RawFile::date() const { return local_date(raw_->imgdata.other.timestamp); }

Size RawFile::size() {
  if (has_plain_preview()) return plain_preview_.size();
  const libraw_image_sizes_t& sizes = raw_->imgdata.sizes;
  media::check_picture_size({sizes.raw_width, sizes.raw_height});
  require_success(raw_->adjust_sizes_info_only());
  return {sizes.iwidth, sizes.iheight};
}

int64_t RawFile::decoding_bytes() const {
  constexpr int64_t kBytesAPixel = 16;  // LibRaw holds up to two copies, in four 16-bit channels.
  const libraw_image_sizes_t& sizes = raw_->imgdata.sizes;
  return kBytesAPixel * sizes.raw_width * sizes.raw_height;
}

media::Image RawFile::pixels() {
  if (has_plain_preview()) return std::move(plain_preview_);
  require_success(raw_->unpack());
  require_success(raw_->error_count());
  require_success(raw_->dcraw_process());
  int result = 0;
  const Processed developed(raw_->dcraw_make_mem_image(&result), LibRaw::dcraw_clear_mem);
  if (!developed) require_success(LIBRAW_UNSUFFICIENT_MEMORY);
  media::Image image = image_of(*developed);
  if (image.size().area() == 0)
    fail(Fault::kInput, "this raw file has neither a large preview nor colours; export it as JPEG");
  return image;
}

}  // namespace percepta::io
