#include "nn/positions.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "base/numbers.h"
#include "nn/weights.h"

namespace percepta::nn {
namespace {

using Taps = std::vector<graph::Blend::Tap>;

double triangle(double distance) { return std::max(0.0, 1 - std::abs(distance)); }

/// Keys's kernel.
double cubic(double distance, double a) {
  const double x = std::abs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

/// The kernel widens when shrinking, and what falls outside is made up for by the rest.
Taps antialiased_taps(int index, int from, int to, bool is_cubic) {
  const double step = static_cast<double>(from) / to;
  const double stretch = std::max(step, 1.0);
  const double centre = (index + 0.5) * step;
  const double reach = (is_cubic ? 2 : 1) * stretch;
  const int end = std::min(static_cast<int>(centre + reach + 0.5), from);
  Taps taps;
  float total = 0;
  for (int i = std::max(static_cast<int>(centre - reach + 0.5), 0); i < end; ++i) {
    const double distance = (i + 0.5 - centre) / stretch;
    taps.push_back({i, static_cast<float>(is_cubic ? cubic(distance, -0.5) : triangle(distance))});
    total += taps.back().weight;
  }
  for (auto& tap : taps) tap.weight /= total;
  return taps;
}

Taps taps_of(int index, int from, int to, Resampling resampling) {
  using enum Resampling;
  if (from == to) return {{index, 1}};
  if (resampling == kLinearAntialiased || resampling == kCubicAntialiased) {
    return antialiased_taps(index, from, to, resampling == kCubicAntialiased);
  }
  const double length = resampling == kLinearByScaleFactor ? to + 0.1 : to;
  const double source = resampling == kLinearByCorners ? index * (from - 1.0) / std::max(to - 1, 1)
                                                       : (index + 0.5) * from / length - 0.5;
  const int reach = resampling == kCubic ? 2 : 1;
  const int below = static_cast<int>(std::floor(source));
  Taps taps;
  for (int i = below - reach + 1; i <= below + reach; ++i) {
    const int inside = std::clamp(i, 0, from - 1);
    if (inside != i && resampling == kLinearFading) continue;
    const double weight = resampling == kCubic ? cubic(i - source, -0.75) : triangle(i - source);
    taps.push_back({inside, static_cast<float>(weight)});
  }
  return taps;
}

/// For each of `count` coordinates, the turn of each pair.
graph::Rotations turns_of(int count, const std::vector<double>& frequencies,
                          const std::function<double(int)>& coordinate) {
  graph::Rotations turns{std::ssize(frequencies)};
  for (int index = 0; index < count; ++index) {
    for (const double frequency : frequencies) {
      const double angle = coordinate(index) * frequency;
      turns.cosines.push_back(static_cast<float>(std::cos(angle)));
      turns.sines.push_back(static_cast<float>(std::sin(angle)));
    }
  }
  return turns;
}

/// They fall from 1 towards 1 / `base` over the first `turning` pairs, and are 0 for the rest.
std::vector<double> frequencies_of(int64_t pairs, int64_t turning, double base, double offset = 0) {
  std::vector<double> frequencies(pairs);
  for (int64_t pair = 0; pair < turning; ++pair) {
    frequencies[pair] =
        std::pow(base, -(static_cast<double>(pair) + offset) / static_cast<double>(turning));
  }
  return frequencies;
}

void append(graph::Rotations& to, const graph::Rotations& from, int64_t first, int64_t count) {
  for (const auto table : {&graph::Rotations::cosines, &graph::Rotations::sines}) {
    const auto begin = (from.*table).begin() + first * from.pairs;
    (to.*table).insert((to.*table).end(), begin, begin + count * from.pairs);
  }
}

/// Adds the rows of the top left `grid` of a table that is stretched to `to`.
void add_resampled(graph::Blend& op, Size from, Size to, Size grid, Resampling resampling,
                   int32_t leading) {
  std::vector<Taps> columns(grid.width);
  for (int x = 0; x < grid.width; ++x) columns[x] = taps_of(x, from.width, to.width, resampling);
  for (int y = 0; y < grid.height; ++y) {
    const Taps lines = taps_of(y, from.height, to.height, resampling);
    for (const Taps& across : columns) {
      for (const auto [line, line_weight] : lines) {
        const int32_t first = leading + line * from.width;
        for (const auto [x, weight] : across) op.taps.push_back({first + x, line_weight * weight});
      }
      op.end_row();
    }
  }
}

}  // namespace

Value resample(Value table, Size from, const Grids& grids, Resampling resampling, int64_t leading) {
  if (std::ranges::count(grids, from) == std::ssize(grids)) return repeat(table, grids.size());
  graph::Blend op;
  for (const Size grid : grids) {
    for (int32_t row = 0; row < leading; ++row) {
      op.taps.push_back({row, 1});
      op.end_row();
    }
    add_resampled(op, from, grid, grid, resampling, static_cast<int32_t>(leading));
  }
  return blend(table, std::move(op));
}

Value resample_and_crop(Value table, Size from, const Grids& grids, Resampling resampling) {
  graph::Blend op;
  for (const Size grid : grids)
    add_resampled(op, from, Size::square(std::max(grid.width, grid.height)), grid, resampling, 0);
  return blend(table, std::move(op));
}

PositionTable::PositionTable(const Binder& tensor, int64_t width, int64_t leading) {
  const int64_t cells = std::max<int64_t>(1, tensor.rows_of(width) - leading);
  grid = Size::square(static_cast<int>(std::sqrt(static_cast<double>(cells))));
  const bool has_grid_axes = leading == 0 && tensor.axis(-2) == grid.width;
  table = has_grid_axes ? tensor.tensor({grid.height, grid.width, width}, width)
                        : tensor.matrix(leading + grid.area(), width);
}

Weight sinusoids(int64_t positions, int64_t width) {
  const int64_t half = std::max<int64_t>(width / 2, 1);
  const double step = std::log(10000.0) / static_cast<double>(std::max<int64_t>(half - 1, 1));
  return generated(positions, width, [=](int64_t position, int64_t i) {
    const double angle =
        static_cast<double>(position) * std::exp(-step * static_cast<double>(i % half));
    return i < half ? std::sin(angle) : std::cos(angle);
  });
}

std::shared_ptr<const graph::Rotations> rotations_of(const Grids& grids,
                                                     std::span<const int32_t> rows,
                                                     int64_t head_width,
                                                     const RotarySettings& settings) {
  const int64_t quarter = head_width / 4;
  std::map<std::pair<int, int>, graph::Rotations> by_half_and_side;
  const auto turns_along = [&](int half, int side) {
    const auto [entry, is_new] = by_half_and_side.try_emplace({half, side});
    const auto coordinate = [&](int index) -> double {
      if (!settings.is_relative) return index + settings.origin;
      return 2 * std::numbers::pi * (2 * (index + 0.5) / side - 1);
    };
    if (is_new) {
      entry->second =
          turns_of(side,
                   frequencies_of(quarter, settings.turning > 0 ? settings.turning : quarter,
                                  settings.base, settings.staggered ? 0.5 * half : 0),
                   coordinate);
    }
    return &entry->second;
  };
  using Turn = std::pair<const graph::Rotations*, int>;
  const int column_half = settings.column_first ? 0 : 1;
  std::vector<std::array<Turn, 2>> cells;
  for (const Size grid : grids) {
    const graph::Rotations* across = turns_along(column_half, grid.width);
    const graph::Rotations* down = turns_along(1 - column_half, grid.height);
    for (int cell = 0; cell < grid.area(); ++cell) {
      std::array<Turn, 2>& halves = cells.emplace_back();
      halves[column_half] = {across, cell % grid.width};
      halves[1 - column_half] = {down, cell / grid.width};
    }
  }
  auto rotations = std::make_shared<graph::Rotations>(graph::Rotations{2 * quarter});
  rotations->cosines.reserve(rows.size() * 2 * quarter);
  rotations->sines.reserve(rows.size() * 2 * quarter);
  for (const int32_t row : rows) {
    if (row == kUnturned) {
      rotations->cosines.insert(rotations->cosines.end(), 2 * quarter, 1);
      rotations->sines.insert(rotations->sines.end(), 2 * quarter, 0);
    } else {
      for (const auto& [turns, index] : cells[row]) append(*rotations, *turns, index, 1);
    }
  }
  return rotations;
}

std::shared_ptr<const graph::Rotations> rotations_after(int64_t leading, const Grids& grids,
                                                        int64_t head_width,
                                                        const RotarySettings& settings) {
  std::vector<int32_t> rows;
  int32_t next = 0;
  for (const Size grid : grids) {
    rows.insert(rows.end(), leading, kUnturned);
    for (int64_t cell = 0; cell < grid.area(); ++cell) rows.push_back(next++);
  }
  return rotations_of(grids, rows, head_width, settings);
}

std::shared_ptr<const graph::Rotations> rotations_along(const Grids& lengths, int64_t head_width,
                                                        int64_t turning, double base) {
  const graph::Rotations turns =
      turns_of(std::ranges::max(lengths).width, frequencies_of(head_width / 2, turning, base),
               [](int index) { return index; });
  auto rotations = std::make_shared<graph::Rotations>(graph::Rotations{turns.pairs});
  for (const Size length : lengths) append(*rotations, turns, 0, length.width);
  return rotations;
}

}  // namespace percepta::nn
