// Shows HDR as a player does on an ordinary screen.
#pragma once

#include "io/colour.h"

namespace percepta::io {

/// The curve of the result. Clips are made for BT.1886's screens, and photos for sRGB's.
enum class SdrCurve { kBt1886, kSrgb };

/// Maps 16-bit PQ or HLG pixels with BT.2390's curve, so that HDR's reference white of 203 nits is
/// the screen's peak. `peak_nits` is the brightest that a PQ source states, or 0.
media::ColourConversion tone_mapping(Cicp coding, double peak_nits, SdrCurve curve,
                                     int channels = kRgb);

}  // namespace percepta::io
