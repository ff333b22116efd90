// The two passes of an 8-bit resize. Each writes lines with no gap between them.
#pragma once

#include "media/taps.h"

namespace percepta::media {

/// The lines that one task takes.
inline constexpr int kBand = 16;

void resize_horizontally(ImageView source, const Taps& taps, uint8_t* result, int threads);

/// Writes `count` outputs from output `first` on. `source` starts at input `first_line`.
void resize_vertically(ImageView source, int first_line, const Taps& taps, int first, int count,
                       uint8_t* result, int threads);

}  // namespace percepta::media
