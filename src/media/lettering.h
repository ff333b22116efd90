#pragma once

#include <string_view>

#include "media/image.h"

namespace percepta::media {

/// A character takes so many dots, with the gap to the next.
inline constexpr Size kCharacterDots{6, 7};

/// Writes digits, colons and "p", in dots of `dot` pixels. Any other character leaves a gap. This
/// needs no font, which a machine may lack.
void write_numbers(Image& image, std::string_view text, Point corner, int dot, Colour colour);

}  // namespace percepta::media
