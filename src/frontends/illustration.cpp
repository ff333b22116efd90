#include "frontends/illustration.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "media/resize.h"
#include "media/row_colours.h"
#include "media/sizing.h"

namespace percepta::frontends {
namespace {

using media::Colour;
using media::Image;
using media::Region;

constexpr int kThreads = 1;  // The caller's alone, since the team is the scheduler's.
constexpr int kMargin = 16;
constexpr Colour kPaper{255, 255, 255};
constexpr Colour kBlank{224, 224, 224};
constexpr Colour kLine{255, 214, 0};

struct Cell {
  int piece = 0;
  Point place;
  Colour colour{};
};

/// The rows that lie on a grid.
std::vector<Cell> cells_of(const families::PromptLayout& layout, const float* rows, int64_t width) {
  std::vector<Cell> cells;
  std::vector<const float*> values;
  for (const families::PromptLayout::Run& run : layout.runs()) {
    for (int i = 0; run.cell && i < run.count; ++i) {
      const int across = layout.pieces()[run.piece].grid.width;
      cells.push_back(
          {run.piece, {(run.cell->x + i) % across, run.cell->y + (run.cell->x + i) / across}});
      values.push_back(rows + i * width);
    }
    rows += run.count * width;
  }
  const std::vector<Colour> colours = media::colours_of_rows(values, width);
  for (size_t i = 0; i < cells.size(); ++i) cells[i].colour = colours[i];
  return cells;
}

void outline(Image& sheet, Rect area) {
  constexpr int kThickness = 2;
  const auto [corner, size] = area;
  sheet.fill({corner, {size.width, kThickness}}, kLine);
  sheet.fill({corner, {kThickness, size.height}}, kLine);
  sheet.fill({{corner.x, corner.y + size.height - kThickness}, {size.width, kThickness}}, kLine);
  sheet.fill({{corner.x + size.width - kThickness, corner.y}, {kThickness, size.height}}, kLine);
}

/// Panels side by side, each showing the picture and all the padding around it.
class Panels {
 public:
  explicit Panels(const media::Recipe& recipe) {
    constexpr double kLongSide = 560;
    double right = recipe.picture().width;
    double bottom = recipe.picture().height;
    for (const media::Cutout& piece : recipe.cutouts()) {
      const Region& region = piece.canvas.region;
      left_ = std::min(left_, region.x);
      top_ = std::min(top_, region.y);
      right = std::max(right, region.x + region.width);
      bottom = std::max(bottom, region.y + region.height);
    }
    scale_ = kLongSide / std::max(right - left_, bottom - top_);
    size_ = place({left_, top_, right - left_, bottom - top_}, 0).size;
  }

  Image sheet(int panels) const {
    Image image({kMargin + panels * (size_.width + kMargin), size_.height + 2 * kMargin}, kPaper);
    for (int panel = 0; panel < panels; ++panel) image.fill({corner(panel), size_}, kBlank);
    return image;
  }

  Rect place(const Region& region, int panel) const {
    const auto scaled = [&](double length) {
      return static_cast<int>(std::lround(length * scale_));
    };
    const Point first{scaled(region.x - left_), scaled(region.y - top_)};
    const Point end{scaled(region.x + region.width - left_),
                    scaled(region.y + region.height - top_)};
    return {{corner(panel).x + first.x, corner(panel).y + first.y},
            {std::max(end.x - first.x, 1), std::max(end.y - first.y, 1)}};
  }

 private:
  Point corner(int panel) const { return {kMargin + panel * (size_.width + kMargin), kMargin}; }

  double left_ = 0;
  double top_ = 0;
  double scale_ = 1;
  Size size_;
};

/// From dark blue through red to pale yellow.
Colour heat(float level) {
  const auto channel = [](float value) {
    return static_cast<uint8_t>(255 * std::clamp(value, 0.0F, 1.0F));
  };
  return {
      channel(1.6F * level), channel(2 * level - 1),
      channel(level < 0.7F ? 0.15F + std::min(level, 0.7F - level) : 2 * (level - 0.7F) + 0.15F)};
}

/// Low frequencies at the bottom.
Image picture_of(const media::Spectrogram& spectrogram) {
  const auto [lowest, highest] = std::ranges::minmax(spectrogram.values);
  Image image({static_cast<int>(spectrogram.frames()), spectrogram.bins});
  const float* value = spectrogram.values.data();
  for (int frame = 0; frame < image.size().width; ++frame) {
    for (int y = spectrogram.bins - 1; y >= 0; --y) {
      std::ranges::copy(heat((*value++ - lowest) / std::max(highest - lowest, 1e-6F)),
                        image.at(frame, y));
    }
  }
  return image;
}

}  // namespace

Image illustrate_picture(const runtime::Plan& plan, const media::Recipe& recipe, ImageView picture,
                         const float* rows) {
  const std::vector<media::Cutout>& pieces = recipe.cutouts();
  const bool has_both = pieces.size() > 1 && std::ranges::count(pieces, media::Role::kOverview,
                                                                &media::Cutout::role) > 0;
  const Panels panels(recipe);
  Image sheet = panels.sheet(has_both ? 3 : 2);

  const Rect whole = panels.place(recipe.original().region, 0);
  sheet.paste(media::resize(picture, whole.size, media::Filter::kBicubic, kThreads).view(),
              whole.origin);
  for (const auto& [index, place, colour] : cells_of(plan.layout, rows, plan.width)) {
    const media::Cutout& piece = pieces[index];
    const Region region =
        piece.canvas.region.part({place, {1, 1}}, plan.layout.pieces()[index].grid);
    sheet.fill(panels.place(region, has_both && piece.role == media::Role::kOverview ? 2 : 1),
               colour);
  }
  for (const media::Cutout& piece : pieces) {
    if (has_both && piece.role == media::Role::kOverview) continue;
    const Size tiles =
        pieces.size() == 1 && recipe.tiles().area() > 0 ? recipe.tiles() : Size{1, 1};
    for (int tile = 0; tile < tiles.area(); ++tile) {
      outline(sheet, panels.place(piece.canvas.region.part(
                                      {{tile % tiles.width, tile / tiles.width}, {1, 1}}, tiles),
                                  0));
    }
  }
  return sheet;
}

Image illustrate_sound(const runtime::Plan& plan, const families::AudioWindows& windows,
                       std::span<const float> samples, const float* rows) {
  constexpr Size kSpectrogram{1200, 240};
  constexpr Rect kBand{{kMargin, kSpectrogram.height + 2 * kMargin}, {kSpectrogram.width, 80}};
  Image sheet({kSpectrogram.width + 2 * kMargin, kBand.origin.y + kBand.size.height + kMargin},
              kPaper);
  const int64_t length =
      round_up(std::max<int64_t>(std::ssize(samples), int64_t{2} * media::kHop), media::kHop);
  const Image levels = picture_of(media::whisper_log_mel(samples, length, 80, kThreads));
  sheet.paste(media::resize(levels.view(), kSpectrogram, media::Filter::kBilinear, kThreads).view(),
              {kMargin, kMargin});

  const auto column_of = [&](int64_t sample) {
    return kMargin + static_cast<int>(std::min(sample, length) * kSpectrogram.width / length);
  };
  sheet.fill(kBand, kBlank);
  for (const auto& [index, place, colour] : cells_of(plan.layout, rows, plan.width)) {
    const graph::Range span = windows[index].samples;
    const int count = plan.layout.pieces()[index].grid.width;
    const int left = column_of(span.begin + span.size * place.x / count);
    const int right = column_of(span.begin + span.size * (place.x + 1) / count);
    sheet.fill({{left, kBand.origin.y}, {right - left, kBand.size.height}}, colour);
  }
  for (const families::AudioWindow& window : std::span(windows).subspan(1)) {
    sheet.fill({{column_of(window.samples.begin), kMargin}, {2, sheet.size().height - 2 * kMargin}},
               kLine);
  }
  return sheet;
}

Image illustrate_video(const runtime::Plan& plan, const media::FramePlan& frames,
                       const float* rows) {
  constexpr int kMostShown = 12;
  constexpr int kGap = 4;
  const media::Recipe& recipe = frames.recipe;
  const Size panel = media::with_long_side(recipe.picture(), 200);
  const int pieces = plan.layout.piece_count();
  const int shown = std::min(pieces, kMostShown);
  const auto corner = [&](int64_t index, int line) {
    return Point{kMargin + static_cast<int>(index) * (panel.width + kGap),
                 kMargin + line * (panel.height + kGap)};
  };
  Image sheet({corner(shown, 0).x - kGap + kMargin, corner(0, 2).y - kGap + kMargin}, kPaper);

  // A pooled vector is drawn as a grid of one cell.
  const families::PieceRows& each = plan.layout.pieces().front();
  const bool is_pooled = each.grid.area() == 0;
  const Size grid = is_pooled ? Size{1, 1} : each.grid;
  std::vector<int64_t> numbers;
  std::vector<const float*> values;
  for (int index = 0; index < shown; ++index) {
    const int64_t piece = int64_t{index} * (pieces - 1) / std::max(shown - 1, 1);
    numbers.push_back(frames.frames[piece * frames.frames_a_piece]);
    const int64_t first = piece * each.count() + (is_pooled ? 0 : each.before);
    for (int64_t cell = 0; cell < grid.area(); ++cell)
      values.push_back(rows + (first + cell) * plan.width);
  }
  read_frames(frames.clip, numbers, [&](size_t index, ImageView pixels) {
    sheet.paste(media::resize(pixels, panel, media::Filter::kBicubic, kThreads).view(),
                corner(static_cast<int64_t>(index), 0));
  });

  const std::vector<Colour> colours = media::colours_of_rows(values, plan.width);
  const double scale = static_cast<double>(panel.width) / recipe.picture().width;
  const auto scaled = [&](double length) { return static_cast<int>(std::lround(length * scale)); };
  auto colour = colours.begin();
  for (int index = 0; index < shown; ++index) {
    Image map(panel, kBlank);
    for (int cell = 0; cell < grid.area(); ++cell) {
      const auto [x, y, width, height] = recipe.cutouts().front().canvas.region.part(
          {{cell % grid.width, cell / grid.width}, {1, 1}}, grid);
      map.fill({{scaled(x), scaled(y)}, {scaled(width) + 1, scaled(height) + 1}}, *colour++);
    }
    sheet.paste(map.view(), corner(index, 1));
  }
  return sheet;
}

}  // namespace percepta::frontends
