#include "store/viewer.h"

#include <algorithm>
#include <cmath>

#include "io/video.h"
#include "media/frame_stream.h"
#include "media/sizing.h"
#include "store/paths.h"

namespace percepta::store {
namespace {

[[noreturn]] void fail_as_changed() {
  fail(Fault::kInput, "the file is missing, or has changed since it was encoded; encode it again");
}

/// The stamp is looked at first, since opening a pipe that has taken the file's name would block.
Content content_of(const Source& file) {
  const Stamp stamp = Stamp::of(file.input);
  if (!stamp.is_file() || (file.bytes >= 0 && stamp.size() != std::to_string(file.bytes)))
    fail_as_changed();
  return Content::of_file(file.input);
}

media::Image shrunk(ImageView pixels, int side) {
  if (std::max(pixels.size.width, pixels.size.height) <= side) return media::Image::copy_of(pixels);
  return media::resize(pixels, media::with_long_side(pixels.size, side), media::Filter::kBicubic,
                       1);
}

int reduction_for(const io::PictureHeader& header, int side) {
  media::check_picture_size(header.size);
  const auto [shorter, longer] = std::minmax(header.size.width, header.size.height);
  int factor = 1;
  while (factor < header.most_reduction && 2 * factor <= std::min(longer / side, shorter))
    factor *= 2;
  return factor;
}

}  // namespace

Viewer::Viewer(const Source& file, const CancelFlag& is_cancelled)
    : is_cancelled_(is_cancelled), content_(content_of(file)) {
  if (file.kind == Kind::kSound) fail(Fault::kInput, "audio has no preview image");
  if (file.kind == Kind::kVideo) {
    const media::ClipLimits limits{HUGE_VAL, media::kMaxPixels};
    clip_ = io::is_animation(content_) ? io::open_animation(content_, limits, {})
                                       : io::open_video(content_, limits, {}, is_cancelled);
  } else if (file.page > 0) {
    document_ = io::Document::open(content_, is_cancelled);
  }
}

media::Image Viewer::at(int page, double time, int side) const {
  media::Image image;
  const auto shrink = [&](media::PictureReader& picture) {
    picture.watch(is_cancelled_);
    image = shrunk(picture.read_in_srgb(1).view(), side);
  };
  if (clip_) {
    constexpr double kRounding = 1e-3;
    const std::vector<double>& times = clip_->header().times;
    const int64_t frame = std::ranges::upper_bound(times, time + kRounding) - times.begin() - 1;
    media::read_frames(
        *clip_, std::array{std::max<int64_t>(frame, 0)},
        [&](size_t /*index*/, ImageView pixels) { image = shrunk(pixels, side); }, is_cancelled_);
  } else if (document_) {
    if (page < 1 || page > document_->page_count()) fail_as_changed();
    const io::PictureHeader header =
        document_->headers(std::array{page - 1}, is_cancelled_).front();
    document_->read(page - 1, {}, reduction_for(header, side), is_cancelled_, shrink);
  } else {
    const std::optional<io::PictureHeader> header = io::read_picture_header(content_);
    if (!header) fail_as_changed();
    Content held = content_;
    held.hold();
    io::read_picture(held, {}, reduction_for(*header, side), shrink);
  }
  return image;
}

}  // namespace percepta::store
