#include "frontends/illustration.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "base/text.h"
#include "media/figure.h"
#include "media/resize.h"
#include "media/row_colours.h"
#include "media/sizing.h"

namespace percepta::frontends {
namespace {

using media::Colour;
using media::Image;
using media::Panel;
using media::Region;

constexpr int kThreads = 1;  // Drawing stays on the caller's thread, since the team is busy.
constexpr Colour kBlank{224, 224, 224};
constexpr Colour kLine{255, 214, 0};

struct Cell {
  int piece = 0;
  Point place;
  Colour colour{};
};

/// Returns the rows that lie on a grid. Pooled rows lie on none.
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

/// Maps the image, with all the padding around it, onto a panel.
class Viewport {
 public:
  explicit Viewport(const media::Recipe& recipe) {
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
    size_ = place({left_, top_, right - left_, bottom - top_}).size;
  }

  Image blank() const { return {size_, kBlank}; }

  Rect place(const Region& region) const {
    const auto scaled = [&](double length) {
      return static_cast<int>(std::lround(length * scale_));
    };
    const Point first{scaled(region.x - left_), scaled(region.y - top_)};
    const Point end{scaled(region.x + region.width - left_),
                    scaled(region.y + region.height - top_)};
    return {first, {std::max(end.x - first.x, 1), std::max(end.y - first.y, 1)}};
  }

 private:
  double left_ = 0;
  double top_ = 0;
  double scale_ = 1;
  Size size_;
};

/// The first panel is the input. If no panel of rows follows, the caption says what it became.
Image figure_of(std::span<const Panel> panels, media::Direction direction,
                const runtime::Plan& plan) {
  if (panels.size() > 1)
    return draw_figure(panels, direction, "Similar colours mean similar embeddings");
  return draw_figure(panels, direction,
                     fmt::format("Encoded as {} of {} values",
                                 counted(plan.layout.rows(), "embedding"), plan.width));
}

/// Maps a level of 0 to 1 from dark blue through red to pale yellow.
Colour heat(float level) {
  const auto channel = [](float value) {
    return static_cast<uint8_t>(255 * std::clamp(value, 0.0F, 1.0F));
  };
  return {
      channel(1.6F * level), channel(2 * level - 1),
      channel(level < 0.7F ? 0.15F + std::min(level, 0.7F - level) : 2 * (level - 0.7F) + 0.15F)};
}

/// Draws a spectrogram with its low frequencies at the bottom.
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
  const Viewport viewport(recipe);
  const auto is_overview = [&](const media::Cutout& piece) {
    return has_both && piece.role == media::Role::kOverview;
  };

  Image input = viewport.blank();
  const Rect whole = viewport.place(recipe.original().region);
  input.paste(media::resize(picture, whole.size, media::Filter::kBicubic, kThreads).view(),
              whole.origin);
  int64_t tile_count = 0;
  for (const media::Cutout& piece : pieces) {
    if (is_overview(piece)) continue;
    const Size tiles =
        pieces.size() == 1 && recipe.tiles().area() > 0 ? recipe.tiles() : Size{1, 1};
    for (int tile = 0; tile < tiles.area(); ++tile, ++tile_count) {
      outline(input, viewport.place(piece.canvas.region.part(
                         {{tile % tiles.width, tile / tiles.width}, {1, 1}}, tiles)));
    }
  }
  std::vector<Panel> panels;
  panels.push_back(
      {tile_count > 1 ? fmt::format("Input, in {} tiles", tile_count) : "Input", std::move(input)});

  const std::vector<Cell> cells = cells_of(plan.layout, rows, plan.width);
  for (const bool shows_overview : {false, true}) {
    Image map = viewport.blank();
    int64_t count = 0;
    for (const auto& [index, place, colour] : cells) {
      if (is_overview(pieces[index]) != shows_overview) continue;
      const Size grid = plan.layout.pieces()[index].grid;
      map.fill(viewport.place(pieces[index].canvas.region.part({place, {1, 1}}, grid)), colour);
      ++count;
    }
    const char* const source = shows_overview ? " of the overview"
                               : has_both     ? " of the tiles"
                                              : "";
    if (count > 0) panels.push_back({counted(count, "embedding") + source, std::move(map)});
  }
  return figure_of(panels, media::Direction::kAcross, plan);
}

Image illustrate_sound(const runtime::Plan& plan, const families::AudioWindows& windows,
                       std::span<const float> samples, const float* rows) {
  constexpr Size kSpectrogram{1200, 240};
  constexpr Size kBand{kSpectrogram.width, 80};
  const int64_t length =
      round_up(std::max<int64_t>(std::ssize(samples), int64_t{2} * media::kHop), media::kHop);
  const Image levels = picture_of(media::whisper_log_mel(samples, length, 80, kThreads));
  std::vector<Panel> panels;
  panels.push_back(
      {fmt::format("Spectrogram of the input, in {}", counted(std::ssize(windows), "window")),
       media::resize(levels.view(), kSpectrogram, media::Filter::kBilinear, kThreads)});

  const auto column_of = [&](int64_t sample) {
    return static_cast<int>(std::min(sample, length) * kSpectrogram.width / length);
  };
  const std::vector<Cell> cells = cells_of(plan.layout, rows, plan.width);
  Image band(kBand, kBlank);
  for (const auto& [index, place, colour] : cells) {
    const graph::Range span = windows[index].samples;
    const int count = plan.layout.pieces()[index].grid.width;
    const int left = column_of(span.begin + span.size * place.x / count);
    const int right = column_of(span.begin + span.size * (place.x + 1) / count);
    band.fill({{left, 0}, {right - left, kBand.height}}, colour);
  }
  if (!cells.empty()) panels.push_back({counted(std::ssize(cells), "embedding"), std::move(band)});
  for (Panel& panel : panels) {
    for (const families::AudioWindow& window : std::span(windows).subspan(1))
      panel.image.fill({{column_of(window.samples.begin), 0}, {2, kSpectrogram.height}}, kLine);
  }
  return figure_of(panels, media::Direction::kDown, plan);
}

Image illustrate_video(const runtime::Plan& plan, const media::FramePlan& frames,
                       const float* rows) {
  constexpr int kMostShown = 12;
  constexpr int kGap = 4;
  const media::Recipe& recipe = frames.recipe;
  const Size panel = media::with_long_side(recipe.picture(), 200);
  const int pieces = plan.layout.piece_count();
  const int shown = std::min(pieces, kMostShown);
  const auto corner = [&](int64_t index) {
    return Point{static_cast<int>(index) * (panel.width + kGap), 0};
  };
  const Size strip{corner(shown).x - kGap, panel.height};
  std::array panels{Panel{fmt::format("Input, {} of {}", shown,
                                      counted(std::ssize(frames.frames), "sampled frame")),
                          Image(strip, media::kPaper)},
                    Panel{"Their embeddings", Image(strip, media::kPaper)}};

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
    panels[0].image.paste(media::resize(pixels, panel, media::Filter::kBicubic, kThreads).view(),
                          corner(static_cast<int64_t>(index)));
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
    panels[1].image.paste(map.view(), corner(index));
  }
  return figure_of(panels, media::Direction::kDown, plan);
}

}  // namespace percepta::frontends
