#include "media/figure.h"

#include <algorithm>
#include <vector>

#include "media/lettering.h"

namespace percepta::media {

Image draw_figure(std::span<const Panel> panels, Direction direction, std::string_view caption) {
  constexpr int kMargin = 16;
  constexpr int kLabelHeight = kTextHeight + kMargin / 2;
  std::vector<Point> corners;
  Point next{kMargin, kMargin};
  Point extent{kMargin + text_width(caption), kMargin};
  for (const auto& [label, image] : panels) {
    corners.push_back(next);
    const Point end{next.x + std::max(image.size().width, text_width(label)),
                    next.y + kLabelHeight + image.size().height};
    extent = {std::max(extent.x, end.x), std::max(extent.y, end.y)};
    next = direction == Direction::kAcross ? Point{end.x + kMargin, kMargin}
                                           : Point{kMargin, end.y + kMargin};
  }
  Image sheet({extent.x + kMargin, extent.y + kTextHeight + 2 * kMargin}, kPaper);
  for (size_t i = 0; i < panels.size(); ++i) {
    write_text(sheet, panels[i].label, corners[i]);
    sheet.paste(panels[i].image.view(), {corners[i].x, corners[i].y + kLabelHeight});
  }
  write_text(sheet, caption, {kMargin, extent.y + kMargin});
  return sheet;
}

}  // namespace percepta::media
