// What InternVL and the models built on its pattern have in common.
#pragma once

#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families {

inline constexpr Markers kInternvlMarkers{"<img>", "</img>"};

/// Tiles in the grid closest to the picture's shape, and then a thumbnail.
struct ClosestTiles {
  int side = 0;
  int least_tiles = 1;
  TileBudget budget;

  /// `stretch(size)` gives the whole picture at that size.
  template <class Stretch>
  void operator()(Recipe& recipe, const TokenLimits& limits, const Stretch& stretch) const {
    const int most = std::max(budget.tiles_under(limits), 1);
    const Size grid =
        media::closest_grid(recipe.picture(), side, std::min(least_tiles, most), most);
    if (grid.area() > 1) recipe.add_tiles(stretch(grid * side), Size::square(side));
    recipe.add(stretch(Size::square(side)), grid.area() > 1 ? Role::kOverview : Role::kWhole);
  }
};

/// A ViT whose patches are then pixel-shuffled, 2 x 2 into a row.
struct ShuffledVit {
  static constexpr int kShuffle = 2;

  nn::Vit vit;

  ShuffledVit(const Source& source, nn::Vit tower) : vit(std::move(tower)) {
    require_integer(source.tower, "projector.scale_factor", kShuffle);
    if (vit.settings.grid().width % kShuffle != 0)
      source.tower.reject("image_size", "it must be an even number of patches");
  }

  Size grid() const { return vit.settings.grid() / kShuffle; }
  int64_t width() const { return int64_t{vit.settings.width} * kShuffle * kShuffle; }
  ClosestTiles tiler(int least_tiles, int most_tiles) const {
    return {vit.settings.image_size, least_tiles, {most_tiles, grid().area(), grid().area()}};
  }
  Value operator()(Graph& graph, Pieces pieces) const {
    return nn::merge(vit.features(graph, pieces), vit.patches.grids(pieces), kShuffle);
  }
};

}  // namespace percepta::families
