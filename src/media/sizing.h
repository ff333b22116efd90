// The rules by which several families choose a picture's size. Each follows its reference's
// arithmetic in doubles step by step, since ties and truncations decide the row count.
#pragma once

#include <span>

#include "base/geometry.h"

namespace percepta::media {

/// Keeps the aspect ratio, truncating the long side.
Size with_short_side(Size picture, int side);

/// Qwen's rule: the nearest multiples of `unit` whose area is within the limits, in pixels. Before
/// the area is judged, a side is raised to `least_side`.
Size with_area_between(Size picture, int unit, int64_t least_area, int64_t most_area,
                       int least_side = 0);

/// InternVL's rule: the columns and rows of tiles whose shape is closest to the picture's.
Size closest_grid(Size picture, int tile, int least_tiles, int most_tiles);

/// Mllama's rule: the largest size of the picture's shape within `bounds`, rounded down.
Size fitted_within(Size picture, Size bounds);

/// LLaVA-NeXT's rule: the canvas that keeps the most of the picture, then wastes the least.
Size best_canvas(Size picture, std::span<const Size> candidates);

}  // namespace percepta::media
