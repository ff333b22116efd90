// Each pass rounds, so their order matters, and the upright picture's horizontal one is first. For
// a picture that is stored transposed, that is the vertical one.
#include "media/line_resizer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "media/resize_passes.h"

namespace percepta::media {

LineResizer::LineResizer(Size stored, Orientation orientation, Taps across, Taps down)
    : orientation_(orientation), across_(std::move(across)), down_(std::move(down)) {
  const Size upright = orientation(stored);
  if (orientation.mirrors_across) across_ = across_.mirrored(upright.width);
  if (orientation.mirrors_down) down_ = down_.mirrored(upright.height);
  if (orientation.transposes) std::swap(across_, down_);
  first_held_ = end_held_ = down_.begin();
  const int width = orientation.transposes ? across_.end() - across_.begin() : across_.outputs();
  result_ = Image({width, down_.outputs()});
}

/// The room is several times what is needed, so that lines are rarely moved.
void LineResizer::make_room(int lines) {
  if (end_held_ + lines - first_held_ <= held_.size().height) return;
  const int width = result_.size().width;
  const int first_needed = std::min(down_.begin(outputs_done_), end_held_);
  const int kept = end_held_ - first_needed;
  const uint8_t* const from = held_.at(0, first_needed - first_held_);
  Image smaller;
  if (kept + lines > held_.size().height) {
    const int height = std::min(4 * (kept + lines), down_.end() - first_needed);
    smaller = std::exchange(held_, Image({width, height}));
  }
  if (kept > 0) std::memmove(held_.at(0, 0), from, int64_t{kept} * width * kRgb);
  first_held_ = first_needed;
}

void LineResizer::add(ImageView lines, int threads) {
  const int top = std::exchange(lines_added_, lines_added_ + lines.size.height);
  const int count = std::min(lines_added_, down_.end()) - end_held_;
  if (count <= 0) return;
  make_room(count);
  lines = lines.crop({{0, end_held_ - top}, {lines.size.width, count}});
  if (orientation_.transposes) {
    held_.paste(lines, {-across_.begin(), end_held_ - first_held_});
  } else {
    resize_horizontally(lines, across_, held_.at(0, end_held_ - first_held_), threads);
  }
  end_held_ += count;

  const int first = outputs_done_;
  while (outputs_done_ < down_.outputs() && down_.end(outputs_done_) <= end_held_) ++outputs_done_;
  resize_vertically(held_.view(), first_held_, down_, first, outputs_done_ - first,
                    result_.at(0, first), threads);
}

Image LineResizer::finish(int threads) && {
  held_ = {};
  if (orientation_.transposes) {
    const Image between = std::exchange(result_, Image({across_.outputs(), down_.outputs()}));
    resize_horizontally(between.view(), across_.shifted(-across_.begin()), result_.at(0, 0),
                        threads);
  }
  return orientation_.changes() ? orientation_(result_.view()) : std::move(result_);
}

}  // namespace percepta::media
