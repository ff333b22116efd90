#include "families/parts/minicpm_slices.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "base/numbers.h"

namespace percepta::families::minicpm {
namespace {

int snapped(double length, int unit) { return std::max(round_half_even(length / unit), 1) * unit; }

Size best_grid(Size picture, int wanted, int most, bool prefers_more_lines) {
  const double shape = std::log(static_cast<double>(picture.width) / picture.height);
  Size best;
  double least_error = std::numeric_limits<double>::infinity();
  for (int slices = std::max(wanted - 1, 2); slices <= std::min(wanted + 1, most); ++slices) {
    for (int columns = 1; columns <= slices; ++columns) {
      if (slices % columns != 0) continue;
      const Size grid{columns, slices / columns};
      const double error =
          std::abs(shape - std::log(static_cast<double>(grid.width) / grid.height));
      if (error < least_error ||
          (prefers_more_lines && error == least_error && grid.height > best.height)) {
        least_error = error;
        best = grid;
      }
    }
  }
  return best;
}

}  // namespace

void Slices::cut(Recipe& recipe, Filter filter) const {
  recipe.add(recipe.resize(recipe.original(), overview, filter),
             grid.area() > 0 ? Role::kOverview : Role::kWhole);
  if (grid.area() == 0) return;
  const Size canvas{slice.width * grid.width, slice.height * grid.height};
  recipe.add_tiles(recipe.resize(recipe.original(), canvas, filter), slice);
}

Slices Slicer::operator()(Size picture, int most_slices) const {
  const auto fitted = [&](Size size) -> Size {
    const double ratio = static_cast<double>(size.width) / size.height;
    const double height = std::trunc(side / std::sqrt(ratio));
    return {snapped(std::trunc(height * ratio), unit), snapped(height, unit)};
  };
  const int64_t shares = ceil_div(picture.area(), Size::square(side).area());
  const int wanted = static_cast<int>(std::min<int64_t>(shares, most_slices));
  if (wanted <= 1) return {fitted(picture)};
  const Size grid = best_grid(picture, wanted, most_slices, prefers_more_lines);
  return {fitted(picture), grid,
          fitted({snapped(picture.width, grid.width) / grid.width,
                  snapped(picture.height, grid.height) / grid.height})};
}

void lay_out(const Recipe& recipe, PromptLayout& layout, bool is_numbered, Markers of_slice,
             Markers of_all) {
  if (is_numbered) layout.add_text(number_tag());
  layout.add_piece(0, kOverviewTags);
  if (layout.piece_count() > 1) layout.add_text(of_all.before);
  for (int piece = 1; piece < layout.piece_count(); ++piece) {
    if (piece > 1 && recipe.cutouts()[piece].tile.x == 0) layout.add_text("\n");
    layout.add_piece(piece, of_slice);
  }
  if (layout.piece_count() > 1) layout.add_text(of_all.after);
}

// As AVX2 computes it: pairs of vectors, each from a rounded start.
std::vector<float> float_range(double start, double step, int count) {
  constexpr int kLanes = 8;
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i) {
    const int lane = i < count / (2 * kLanes) * 2 * kLanes ? i % kLanes : 0;
    values[i] = static_cast<float>(static_cast<float>(start + step * (i - lane)) + step * lane);
  }
  return values;
}

Value nearest_positions(Graph& graph, const nn::PositionTable& positions, const Grids& grids,
                        std::vector<float> (*starts_of)(int patches)) {
  const int side = positions.grid.width;
  const std::vector<float> boundaries = float_range(1.0 / side, 1.0 / side, side - 1);
  std::map<int, std::vector<int64_t>> buckets;
  for (const Size grid : grids) {
    for (const int patches : {grid.width, grid.height}) {
      if (buckets.contains(patches)) continue;
      for (const float start : starts_of(patches))
        buckets[patches].push_back(std::ranges::upper_bound(boundaries, start) -
                                   boundaries.begin());
    }
  }
  return nn::look_up(graph.constant(positions.table), grids, [&](Size grid, Point cell) {
    return buckets[grid.height][cell.y] * side + buckets[grid.width][cell.x];
  });
}

}  // namespace percepta::families::minicpm
