#include "media/sizing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"

namespace percepta::media {

Size with_short_side(Size picture, int side) {
  const auto [short_side, long_side] = std::minmax(picture.width, picture.height);
  const int64_t scaled = int64_t{side} * long_side / short_side;
  if (scaled > std::numeric_limits<int>::max() / 4) {
    fail(Fault::kInput, "a picture of {} x {} is too thin; crop it", picture.width, picture.height);
  }
  return picture.width <= picture.height ? Size{side, static_cast<int>(scaled)}
                                         : Size{static_cast<int>(scaled), side};
}

Size with_area_between(Size picture, int unit, int64_t least_area, int64_t most_area) {
  constexpr int64_t kMaxAspectRatio = 200;
  const auto [short_side, long_side] = std::minmax(picture.width, picture.height);
  if (long_side > kMaxAspectRatio * short_side) {
    fail(Fault::kInput, "a picture of {} x {} is beyond this model's aspect ratio of {}; crop it",
         picture.width, picture.height, kMaxAspectRatio);
  }
  const auto cells = [&](const auto& of_side) {
    return Size{static_cast<int>(of_side(static_cast<double>(picture.width))),
                static_cast<int>(of_side(static_cast<double>(picture.height)))};
  };
  const auto area = static_cast<double>(picture.area());
  const Size nearest = cells([&](double side) { return round_half_even(side / unit); }) * unit;
  if (nearest.area() > most_area) {
    const double beta = std::sqrt(area / static_cast<double>(most_area));
    return cells([&](double side) { return std::max(1.0, std::floor(side / beta / unit)); }) * unit;
  }
  if (nearest.area() < least_area) {
    const double beta = std::sqrt(static_cast<double>(least_area) / area);
    return cells([&](double side) { return std::ceil(side * beta / unit); }) * unit;
  }
  return nearest;
}

Size best_canvas(Size picture, std::span<const Size> candidates) {
  return *std::ranges::min_element(candidates, {}, [&](Size canvas) {
    const double scale = std::min(static_cast<double>(canvas.width) / picture.width,
                                  static_cast<double>(canvas.height) / picture.height);
    const Size scaled{static_cast<int>(picture.width * scale),
                      static_cast<int>(picture.height * scale)};
    const int64_t kept = std::min(scaled.area(), picture.area());
    return std::pair(-kept, canvas.area() - kept);
  });
}

}  // namespace percepta::media
