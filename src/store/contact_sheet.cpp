#include "store/contact_sheet.h"

#include <algorithm>

#include "base/numbers.h"
#include "base/parallel.h"
#include "base/text.h"
#include "media/lettering.h"
#include "store/viewer.h"

namespace percepta::store {
namespace {

constexpr int kCellSide = 256;
constexpr int kGap = 12;
constexpr media::Colour kInk{48, 48, 48};

/// Draws the usual sign for audio, which is a row of bars.
void draw_sound_sign(media::Image& sheet, Point cell) {
  constexpr std::array kHeights{16, 48, 88, 56, 112, 72, 32, 64, 20};
  constexpr int kPitch = 16;
  int left = cell.x + (kCellSide - static_cast<int>(kHeights.size()) * kPitch + kPitch / 2) / 2;
  for (const int height : kHeights) {
    sheet.fill({{left, cell.y + (kCellSide - height) / 2}, {kPitch / 2, height}}, kInk);
    left += kPitch;
  }
}

void write_caption(media::Image& sheet, Point cell, int number, const Source& moment) {
  const int top = cell.y + kCellSide + kGap / 2;
  const std::string place = moment.time       ? as_clock(*moment.time)
                            : moment.page > 0 ? fmt::format("page {}", moment.page)
                                              : "";
  write_text(sheet, std::to_string(number), {cell.x, top});
  write_text(sheet, place, {cell.x + kCellSide - media::text_width(place), top});
}

}  // namespace

media::Image draw_contact_sheet(std::span<const Source> moments, const Log& log) {
  constexpr size_t kMostCells = 500;
  if (moments.empty() || moments.size() > kMostCells)
    fail(Fault::kArgument, "a contact sheet has 1 to {} results, and not {}", kMostCells,
         moments.size());
  const int count = static_cast<int>(moments.size());
  const int columns = std::min(count, count > 40 ? 10 : 5);
  const Size pitch{kCellSide + kGap, kCellSide + 2 * kGap + media::kTextHeight};
  media::Image sheet({kGap + columns * pitch.width, kGap + ceil_div(count, columns) * pitch.height},
                     {255, 255, 255});
  std::vector<std::string> failures(count);
  parallel_for(default_thread_count(), count, [&](int64_t index, int /*worker*/) {
    const Source& moment = moments[index];
    const int number = static_cast<int>(index);
    const Point cell{kGap + number % columns * pitch.width, kGap + number / columns * pitch.height};
    sheet.fill({cell, Size::square(kCellSide)}, {232, 232, 232});
    write_caption(sheet, cell, number + 1, moment);
    if (moment.kind == Kind::kSound) return draw_sound_sign(sheet, cell);
    try {
      const media::Image image = Viewer(moment).at(moment.page, moment.time.value_or(0), kCellSide);
      sheet.paste(image.view(), {cell.x + (kCellSide - image.size().width) / 2,
                                 cell.y + (kCellSide - image.size().height) / 2});
    } catch (const Failure& failure) {
      failures[index] = fmt::format("{}: {}", moment.input, failure.cause());
    }
  });
  for (const std::string& failure : failures) {
    if (!failure.empty()) log(LogLevel::kWarning, failure);
  }
  return sheet;
}

}  // namespace percepta::store
