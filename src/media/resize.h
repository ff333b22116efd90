#pragma once

#include <vector>

#include "media/image.h"

namespace percepta::media {

enum class Filter { kBilinear, kBicubic, kLanczos };

/// The library whose 8-bit resize is reproduced. Both have the same antialiased filters in fixed
/// point, and round to bytes after each pass, the horizontal one first. They round the filter's
/// weights differently, so some results differ by a level or two.
enum class ResizeLibrary {
  kPillow,       ///< Up to Pillow 12.1. A weight has 22 fractional bits.
  kTorchvision,  ///< On a CPU. A weight has as many fractional bits as let it fit in an int16.
};

/// The range that is resized along one axis, in source pixels. It may overhang the source by less
/// than one pixel.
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

/// Stretches `source` to `size`, bit for bit as `library` does, and computes only the `window` of
/// the result.
Image resize(const ResizeSource& source, Size size, Filter filter, ResizeLibrary library,
             Rect window, int threads);

inline Image resize(ImageView source, Size size, Filter filter, int threads) {
  return resize({source}, size, filter, ResizeLibrary::kPillow, {{}, size}, threads);
}

/// Resizes to normalised floats, with no rounding or clamping, as in PyTorch's
/// antialiased resize. The result has no gap between lines.
std::vector<float> resize_unrounded(const ResizeSource& source, Size size, Filter filter,
                                    const Normalization& normalization, int threads);

}  // namespace percepta::media
