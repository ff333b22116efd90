#include "families/parts/any_resolution.h"

#include <cmath>

#include "base/error.h"
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families {
namespace {

constexpr std::string_view kCanvases = "image_grid_pinpoints";
constexpr int kMostTilesASide = 16;

std::vector<Size> read_canvases(const Source& source, int side) {
  const Settings& settings = source.is_gguf() ? source.tower : source.settings;
  const std::vector<int> numbers = settings.integers(kCanvases, side, kMostTilesASide * side);
  if (numbers.empty() || numbers.size() % 2 != 0) settings.reject(kCanvases, "it must hold pairs");
  std::vector<Size> canvases;
  for (size_t i = 0; i < numbers.size(); i += 2) {
    const Size canvas{numbers[i + 1], numbers[i]};
    if (canvas / side * side != canvas) settings.reject(kCanvases, "each must be whole tiles");
    canvases.push_back(canvas);
  }
  return canvases;
}

/// The largest size of the picture's shape that the canvas holds, rounded up.
Size fitted(Size picture, Size canvas) {
  const double across = static_cast<double>(canvas.width) / picture.width;
  const double down = static_cast<double>(canvas.height) / picture.height;
  if (across < down) {
    return {canvas.width,
            std::min(static_cast<int>(std::ceil(picture.height * across)), canvas.height)};
  }
  return {std::min(static_cast<int>(std::ceil(picture.width * down)), canvas.width), canvas.height};
}

/// The cells of `map` that the picture covers.
Rect unpadded(Size picture, Size map) {
  const auto margin = [](int cells, int side, double scale) {
    const double covered = std::round(side * scale * 1e7) / 1e7;  // As the reference does.
    return (cells - static_cast<int>(covered)) / 2;
  };
  if (static_cast<double>(picture.width) / picture.height >
      static_cast<double>(map.width) / map.height) {
    const int top =
        margin(map.height, picture.height, static_cast<double>(map.width) / picture.width);
    return {{0, top}, {map.width, map.height - 2 * top}};
  }
  const int left =
      margin(map.width, picture.width, static_cast<double>(map.height) / picture.height);
  return {{left, 0}, {map.width - 2 * left, map.height}};
}

}  // namespace

bool AnyResolution::is_used(const Source& source) {
  return source.is_checkpoint("llava_next") ||
         (source.is_projector("mlp") && source.tower.has(kCanvases));
}

AnyResolution::AnyResolution(const Source& source, const nn::VitSettings& tower, Size grid,
                             Order order)
    : side_(tower.image_size),
      order_(order),
      filter_(read_framing(source, Framing::cropped(side_), tower).filter),
      canvases_(read_canvases(source, side_)),
      budget_{kMostTilesASide * kMostTilesASide, grid.area() + grid.height, grid.area()} {
  if (source.is_gguf() && order == Order::kWidthFirst) {
    for (Size& canvas : canvases_) std::swap(canvas.width, canvas.height);
  }
  source.tower.assume("image_aspect_ratio", R"("anyres")");
  require_text(source.tower, "mm_patch_merge_type", "spatial_unpad");
}

void AnyResolution::export_to(Export& gguf) const {
  std::vector<int> sides;
  for (Size canvas : canvases_) {
    if (order_ == Order::kWidthFirst) std::swap(canvas.width, canvas.height);
    sides.insert(sides.end(), {canvas.height, canvas.width});
  }
  gguf.set(kCanvases, sides);
  gguf.set("image_aspect_ratio", "anyres");
  gguf.set("mm_patch_merge_type", "spatial_unpad");
}

void AnyResolution::tile(Recipe& recipe, const TokenLimits& limits) const {
  const Size tile = Size::square(side_);
  recipe.add(recipe.resize(recipe.original(), tile, filter_), Role::kOverview);
  std::vector<Size> allowed = canvases_;
  std::erase_if(allowed,
                [&](Size canvas) { return (canvas / side_).area() > budget_.tiles_under(limits); });
  if (allowed.empty()) return;
  const Size canvas = media::best_canvas(recipe.picture(), allowed);
  const Canvas resized =
      recipe.resize(recipe.original(), fitted(recipe.picture(), canvas), filter_);
  recipe.add_tiles(recipe.pad_centred(resized, canvas, {}), tile);
}

void AnyResolution::lay_out(const Recipe& recipe, PromptLayout& layout) {
  layout.add_piece(0);
  if (layout.piece_count() == 1) return;
  const int side = layout.pieces()[1].grid.width;
  const Size tiles = recipe.tiles();
  const auto [corner, size] = unpadded(recipe.picture(), tiles * side);
  for (int y = corner.y; y < corner.y + size.height; ++y) {
    const int end = corner.x + size.width;
    for (int x = corner.x; x < end; x += side - x % side) {
      layout.add_cells(1 + y / side * tiles.width + x / side, {x % side, y % side},
                       std::min(side - x % side, end - x));
    }
    layout.add_separator();
  }
}

}  // namespace percepta::families
