#include "media/picture_reader.h"

#include <algorithm>

namespace percepta::media {

void PictureReader::read_strips(int lines, const std::function<void(ImageView)>& take) const {
  for (int top = 0; top < stored_.height; top += lines) {
    fail_if_cancelled(*is_cancelled_);
    const int count = std::min(lines, stored_.height - top);
    take(decode_ ? decode_(top, count) : whole_.view().crop({{0, top}, {stored_.width, count}}));
  }
}

Image PictureReader::read_stored() {
  constexpr int kLines = 16;  // A strip of so few lines stays in the CPU's cache.
  if (!decode_) return std::move(whole_);
  Image image(stored_);
  int top = 0;
  read_strips(kLines, [&](ImageView strip) {
    image.paste(strip, {0, top});
    top += strip.size.height;
  });
  return image;
}

Image PictureReader::read_upright() {
  Image stored = read_stored();
  return orientation_.changes() ? orientation_(stored.view()) : std::move(stored);
}

Image PictureReader::read_in_srgb(int threads) {
  Image image = read_upright();
  if (conversion_) convert_colours(conversion_, image, {{}, image.size()}, threads);
  return image;
}

}  // namespace percepta::media
