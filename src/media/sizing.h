// The rules by which several families choose a picture's size. Each follows its reference's
// arithmetic in doubles step by step, since ties and truncations decide the row count.
#pragma once

#include <algorithm>
#include <span>
#include <tuple>

#include "base/geometry.h"

namespace percepta::media {

/// Keeps the aspect ratio, truncating the long side.
Size with_short_side(Size picture, int side);
/// Immich's rule, which multiplies `side` by the aspect ratio in doubles. Where the exact long side
/// is a whole number, this one may be a pixel shorter.
Size with_short_side_by_ratio(Size picture, int side);

/// Keeps the aspect ratio, rounding the short side, which is at least `least_side`.
Size with_long_side(Size picture, int side, int least_side = 1);

/// Qwen's rule: the nearest multiples of `unit` whose area is within the limits, in pixels. Before
/// the area is judged, a side is raised to `least_side`. The limits are on all `frames` together.
Size with_area_between(Size picture, int unit, int64_t least_area, int64_t most_area,
                       int least_side = 0, int64_t frames = 1);

/// Enlarges it until both sides have that length, truncating the other.
Size with_sides_at_least(Size picture, int side);

/// InternVL's rule: the columns and rows of tiles whose shape is closest to the picture's.
Size closest_grid(Size picture, int tile, int least_tiles, int most_tiles);

/// Mllama's rule: the grid of tiles that enlarges the picture least or, failing any, shrinks it
/// least; then that of the fewest tiles. `Real` is the type in which the reference compares scales.
template <class Real>
Size tightest_grid(Size picture, int tile, std::span<const Size> grids) {
  return *std::ranges::min_element(grids, {}, [&](Size grid) {
    const Real scale =
        std::min(static_cast<Real>(grid.height * tile) / static_cast<Real>(picture.height),
                 static_cast<Real>(grid.width * tile) / static_cast<Real>(picture.width));
    return std::tuple(scale < 1, scale < 1 ? -scale : scale, grid.area());
  });
}

/// Gemma 4's rule: the most columns and lines of cells, up to `most_cells` in all, that keep the
/// picture's shape. It enlarges too.
Size cells_within(Size picture, int cell, int most_cells);

/// Mllama's rule: the largest size of the picture's shape within `bounds`, rounded down.
Size fitted_within(Size picture, Size bounds);

/// LLaVA-NeXT's rule: the canvas that keeps the most of the picture, then wastes the least.
Size best_canvas(Size picture, std::span<const Size> candidates);

}  // namespace percepta::media
