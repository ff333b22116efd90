// Lays out labelled images on one sheet.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "media/image.h"

namespace percepta::media {

inline constexpr Colour kPaper{255, 255, 255};

struct Panel {
  std::string label;
  Image image;
};

enum class Direction { kAcross, kDown };

/// Each label stands above its image, and the caption below them all. The sheet grows to fit them.
Image draw_figure(std::span<const Panel> panels, Direction direction, std::string_view caption);

}  // namespace percepta::media
