// The rules by which several families choose a picture's size. Each follows its reference's
// arithmetic in doubles step by step, since ties and truncations decide the row count.
#pragma once

#include <span>

#include "base/geometry.h"

namespace percepta::media {

/// Keeps the aspect ratio, truncating the long side.
Size with_short_side(Size picture, int side);

/// Qwen's rule: the nearest multiples of `unit` whose area is within the limits, in pixels.
Size with_area_between(Size picture, int unit, int64_t least_area, int64_t most_area);

/// LLaVA-NeXT's rule: the canvas that keeps the most of the picture, then wastes the least.
Size best_canvas(Size picture, std::span<const Size> candidates);

}  // namespace percepta::media
