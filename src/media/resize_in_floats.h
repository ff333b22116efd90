#pragma once

#include "media/image.h"

namespace percepta::media {

/// PyTorch's antialiased bicubic resize in float32, rounded to bytes at the end. It computes only
/// the `window` of the result.
Image resize_in_floats(ImageView source, Size size, Rect window, int threads);

}  // namespace percepta::media
