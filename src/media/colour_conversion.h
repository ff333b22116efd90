#pragma once

#include <functional>

#include "media/image.h"

namespace percepta::media {

/// Converts `count` pixels to 8-bit sRGB, in place if they have 8 bits. Safe from several threads.
using ColourConversion = std::function<void(const uint8_t* in, uint8_t* out, int count)>;

/// Converts an `area` of the image in place.
void convert_colours(const ColourConversion& convert, Image& image, Rect area, int threads);

/// Converts normalised pixels in place, by way of 8 bits.
void convert_colours(const ColourConversion& convert, std::span<float> pixels,
                     const Normalization& normalization);

}  // namespace percepta::media
