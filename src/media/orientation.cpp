#include "media/orientation.h"

#include <algorithm>
#include <cstring>

namespace percepta::media {

Image Orientation::operator()(ImageView stored) const {
  constexpr int kSide = 64;  // Of a square, both sides of whose transpose stay in the cache.
  const auto [width, height] = (*this)(stored.size);
  int64_t across = transposes ? stored.stride : kRgb;
  int64_t down = transposes ? kRgb : stored.stride;
  const uint8_t* const corner = stored.data + (mirrors_across ? (width - 1) * across : 0) +
                                (mirrors_down ? (height - 1) * down : 0);
  if (mirrors_across) across = -across;
  if (mirrors_down) down = -down;
  Image result({width, height});
  for (int top = 0; top < height; top += kSide) {
    for (int left = 0; left < width; left += kSide) {
      const int right = std::min(left + kSide, width);
      for (int y = top; y < std::min(top + kSide, height); ++y) {
        uint8_t* out = result.at(left, y);
        for (int x = left; x < right; ++x, out += kRgb)
          std::memcpy(out, corner + y * down + x * across, kRgb);
      }
    }
  }
  return result;
}

}  // namespace percepta::media
