#pragma once

#include <string_view>

#include "media/image.h"

namespace percepta::media {

/// The height in pixels of a line that write_text() draws.
inline constexpr int kTextHeight = 14;

int text_width(std::string_view text);

/// Draws ASCII letters as capitals, digits and ",.:" in dark grey. Any other character leaves a
/// gap. The font is built in, since a machine may have none.
void write_text(Image& image, std::string_view text, Point corner);

}  // namespace percepta::media
