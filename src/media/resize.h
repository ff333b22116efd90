#pragma once

#include <vector>

#include "media/image.h"

namespace percepta::media {

enum class Filter { kBilinear, kBicubic, kLanczos };

/// What is resized along one axis, in the source's pixels. It may overhang them by less than one.
struct Extent {
  double begin = 0;
  double length = 0;
};

/// Pixels, and the box in them that is resized: by default, all.
struct ResizeSource {
  ImageView pixels;
  Extent across{0, static_cast<double>(pixels.size.width)};
  Extent down{0, static_cast<double>(pixels.size.height)};
};

/// The `window` of `source` stretched to `size`, equal bit for bit to Pillow's resize up to 12.1:
/// antialiased, in fixed point, the horizontal pass first. Only the window is computed.
Image resize(const ResizeSource& source, Size size, Filter filter, Rect window, int threads);

inline Image resize(ImageView source, Size size, Filter filter, int threads) {
  return resize({source}, size, filter, {{}, size}, threads);
}

/// The same filters on normalised floats, with no rounding or clamping, as in PyTorch's
/// antialiased resize. The result has no gap between lines.
std::vector<float> resize_unrounded(const ResizeSource& source, Size size, Filter filter,
                                    const Normalization& normalization, int threads);

}  // namespace percepta::media
