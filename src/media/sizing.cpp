#include "media/sizing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"

namespace percepta::media {
namespace {

/// The size that lies as the picture does, with a short `side` and a long one of `scaled`.
Size oriented_like(Size picture, int side, int64_t scaled) {
  if (scaled > std::numeric_limits<int>::max() / 4) {
    fail(Fault::kInput, "an image of {} x {} is too thin; crop it", picture.width, picture.height);
  }
  return picture.width <= picture.height ? Size{side, static_cast<int>(scaled)}
                                         : Size{static_cast<int>(scaled), side};
}

}  // namespace

Size with_short_side(Size picture, int side) {
  const auto [short_side, long_side] = std::minmax(picture.width, picture.height);
  return oriented_like(picture, side, int64_t{side} * long_side / short_side);
}

Size with_short_side_by_ratio(Size picture, int side) {
  const auto [short_side, long_side] = std::minmax(picture.width, picture.height);
  const double ratio = static_cast<double>(long_side) / short_side;
  return oriented_like(picture, side, static_cast<int64_t>(ratio * side));
}

Size with_long_side(Size picture, int side, int least_side) {
  const double scale = static_cast<double>(side) / std::max(picture.width, picture.height);
  return {std::max(round_half_even(picture.width * scale), least_side),
          std::max(round_half_even(picture.height * scale), least_side)};
}

Size with_area_between(Size picture, int unit, int64_t least_area, int64_t most_area,
                       int least_side, int64_t frames) {
  const auto cells = [&](const auto& of_side) {
    return Size{static_cast<int>(of_side(static_cast<double>(picture.width))),
                static_cast<int>(of_side(static_cast<double>(picture.height)))};
  };
  const auto area = static_cast<double>(frames) * static_cast<double>(picture.area());
  const Size nearest = cells([&](double side) {
                         return std::max(round_half_even(side / unit), least_side / unit);
                       }) *
                       unit;
  if (frames * nearest.area() > most_area) {
    const double beta = std::sqrt(area / static_cast<double>(most_area));
    return cells([&](double side) { return std::max(1.0, std::floor(side / beta / unit)); }) * unit;
  }
  if (frames * nearest.area() < least_area) {
    const double beta = std::sqrt(static_cast<double>(least_area) / area);
    return cells([&](double side) { return std::ceil(side * beta / unit); }) * unit;
  }
  return nearest;
}

Size with_sides_at_least(Size picture, int side) {
  const double scale =
      std::max(1.0, static_cast<double>(side) / std::min(picture.width, picture.height));
  const auto scaled = [&](int length) { return static_cast<int>(std::min(length * scale, 1e9)); };
  return {scaled(picture.width), scaled(picture.height)};
}

Size closest_grid(Size picture, int tile, int least_tiles, int most_tiles) {
  const double ratio = static_cast<double>(picture.width) / picture.height;
  Size best{1, 1};
  double least_distance = std::numeric_limits<double>::infinity();
  for (int tiles = least_tiles; tiles <= most_tiles; ++tiles) {
    for (int columns = 1; columns <= tiles; ++columns) {
      if (tiles % columns != 0) continue;
      const Size grid{columns, tiles / columns};
      const double distance = std::abs(ratio - static_cast<double>(grid.width) / grid.height);
      const bool fills_half = 2 * picture.area() > Size::square(tile).area() * tiles;
      if (distance < least_distance || (distance == least_distance && fills_half)) {
        least_distance = distance;
        best = grid;
      }
    }
  }
  return best;
}

Size cells_within(Size picture, int cell, int most_cells) {
  const double scale = std::sqrt(static_cast<double>(most_cells * Size::square(cell).area()) /
                                 static_cast<double>(picture.area()));
  const auto cells = [&](int side) { return static_cast<int>(std::min(scale * side / cell, 1e9)); };
  const auto along = [&](int side, int across) { return std::clamp(side / across, 1, most_cells); };
  if (cells(picture.height) == 0) return {along(picture.width, picture.height), 1};
  if (cells(picture.width) == 0) return {1, along(picture.height, picture.width)};
  return {cells(picture.width), cells(picture.height)};
}

Size fitted_within(Size picture, Size bounds) {
  const double across = static_cast<double>(bounds.width) / picture.width;
  const double down = static_cast<double>(bounds.height) / picture.height;
  if (across < down)
    return {bounds.width, std::clamp(static_cast<int>(picture.height * across), 1, bounds.height)};
  return {std::clamp(static_cast<int>(picture.width * down), 1, bounds.width), bounds.height};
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
