#pragma once

#include "media/image.h"

namespace percepta::media {

enum class Filter { kBilinear, kBicubic, kLanczos };

/// The `window` of `source` stretched to `size`, equal bit for bit to Pillow's resize up to 12.1:
/// antialiased, in fixed point, the horizontal pass first. Only the window is computed.
Image resize(ImageView source, Size size, Filter filter, Rect window, int threads);

inline Image resize(ImageView source, Size size, Filter filter, int threads) {
  return resize(source, size, filter, {{}, size}, threads);
}

}  // namespace percepta::media
