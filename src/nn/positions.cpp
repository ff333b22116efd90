#include "nn/positions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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
  const double source = resampling == kLinearByCorners ? index * (from - 1.0) / std::max(to - 1, 1)
                                                       : (index + 0.5) * from / to - 0.5;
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

}  // namespace

Value resample(Value table, Size from, const Grids& grids, Resampling resampling, int64_t leading) {
  if (std::ranges::count(grids, from) == std::ssize(grids)) return repeat(table, grids.size());
  graph::Blend op;
  for (const Size grid : grids) {
    for (int32_t row = 0; row < leading; ++row) {
      op.taps.push_back({row, 1});
      op.end_row();
    }
    std::vector<Taps> columns(grid.width);
    for (int x = 0; x < grid.width; ++x)
      columns[x] = taps_of(x, from.width, grid.width, resampling);
    for (int y = 0; y < grid.height; ++y) {
      const Taps lines = taps_of(y, from.height, grid.height, resampling);
      for (const Taps& across : columns) {
        for (const auto [line, line_weight] : lines) {
          const auto first = static_cast<int32_t>(leading) + line * from.width;
          for (const auto [x, weight] : across)
            op.taps.push_back({first + x, line_weight * weight});
        }
        op.end_row();
      }
    }
  }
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
  std::vector<Point> cells;
  int longest = 0;
  for (const Size grid : grids) {
    longest = std::max({longest, grid.width, grid.height});
    for (int cell = 0; cell < grid.area(); ++cell)
      cells.push_back({cell % grid.width, cell / grid.width});
  }
  graph::Rotations by_coordinate{2 * quarter};
  for (int coordinate = 0; coordinate < longest; ++coordinate) {
    for (int64_t pair = 0; pair < 2 * quarter; ++pair) {
      const int64_t exponent =
          4 * (pair % quarter) + (settings.staggered && pair >= quarter ? 2 : 0);
      const double angle =
          (coordinate + settings.origin) *
          std::pow(settings.base, -static_cast<double>(exponent) / static_cast<double>(head_width));
      by_coordinate.cosines.push_back(static_cast<float>(std::cos(angle)));
      by_coordinate.sines.push_back(static_cast<float>(std::sin(angle)));
    }
  }
  auto rotations = std::make_shared<graph::Rotations>(graph::Rotations{2 * quarter});
  for (const auto table : {&graph::Rotations::cosines, &graph::Rotations::sines}) {
    std::vector<float>& values = (*rotations).*table;
    values.reserve(rows.size() * 2 * quarter);
    for (const int32_t row : rows) {
      const auto [x, y] = cells[row];
      const auto first =
          (by_coordinate.*table).begin() + (settings.column_first ? x : y) * 2 * quarter;
      const auto second =
          (by_coordinate.*table).begin() + (settings.column_first ? y : x) * 2 * quarter;
      values.insert(values.end(), first, first + quarter);
      values.insert(values.end(), second + quarter, second + 2 * quarter);
    }
  }
  return rotations;
}

std::shared_ptr<const graph::Rotations> rotations_after(int64_t leading, const Grids& grids,
                                                        int64_t head_width,
                                                        const RotarySettings& settings) {
  auto all = std::make_shared<graph::Rotations>(graph::Rotations{head_width / 4 * 2});
  for (const Size grid : grids) {
    std::vector<int32_t> rows(grid.area());
    std::iota(rows.begin(), rows.end(), 0);
    const auto own = rotations_of({grid}, rows, head_width, settings);
    all->cosines.insert(all->cosines.end(), leading * all->pairs, 1);
    all->cosines.insert(all->cosines.end(), own->cosines.begin(), own->cosines.end());
    all->sines.insert(all->sines.end(), leading * all->pairs, 0);
    all->sines.insert(all->sines.end(), own->sines.begin(), own->sines.end());
  }
  return all;
}

}  // namespace percepta::nn
