#pragma once

#include <vector>

#include "media/image.h"

namespace percepta::media {

enum class Filter { kBilinear, kBicubic, kLanczos };

/// The `window` of `source` stretched to `size`, equal bit for bit to Pillow's resize up to 12.1:
/// antialiased, in fixed point, the horizontal pass first. Only the window is computed.
Image resize(ImageView source, Size size, Filter filter, Rect window, int threads);

inline Image resize(ImageView source, Size size, Filter filter, int threads) {
  return resize(source, size, filter, {{}, size}, threads);
}

/// The same filters on normalised floats, with no rounding or clamping, as in PyTorch's
/// antialiased resize. The result has no gap between lines.
std::vector<float> resize_unrounded(ImageView source, Size size, Filter filter,
                                    const Normalization& normalization, int threads);

}  // namespace percepta::media
