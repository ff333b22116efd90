#pragma once

#include <span>
#include <vector>

#include "media/image.h"

namespace percepta::media {

/// A colour for each row: its three principal components as red, green and blue, so that rows
/// which point the same way look alike.
std::vector<Colour> colours_of_rows(std::span<const float* const> rows, int64_t width);

}  // namespace percepta::media
