#pragma once

#include "families/common/processor.h"
#include "families/common/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families {

/// InternVL's scheme: tiles in the grid closest to the picture's shape and then a thumbnail, each
/// pixel-shuffled.
class ClosestTiles : public VisionFamily {
 public:
  void cut(Recipe& recipe) const override {
    const Size tile = Size::square(tower_.settings.image_size);
    const Size grid = media::closest_grid(recipe.picture(), tile.width, tiles_.least, tiles_.most);
    if (grid.area() > 1) recipe.add_tiles(stretch(recipe, grid * tile.width), tile);
    recipe.add(stretch(recipe, tile), grid.area() > 1 ? Role::kOverview : Role::kWhole);
  }

  PieceRows rows_of(const Piece& /*piece*/) const override {
    return {tower_.settings.grid() / kShuffle};
  }

  void lay_out(const Recipe& /*recipe*/, Layout& layout) const override {
    layout.add_text("<img>");
    layout.add_all_pieces();
    layout.add_text("</img>");
  }

 protected:
  static constexpr int kShuffle = 2;

  ClosestTiles(const Source& source, nn::Vit tower, Limits tiles)
      : tower_(std::move(tower)), tiles_(tiles) {
    require_integer(source.tower, "projector.scale_factor", kShuffle);
    if (tower_.settings.grid().width % kShuffle != 0)
      source.tower.reject("image_size", "it must be an even number of patches");
    const int64_t rows = (tower_.settings.grid() / kShuffle).area();
    tiles_.most = std::max(most_tiles(source, tiles.most, rows, rows), 1);
    tiles_.least = std::min(tiles_.least, tiles_.most);
  }

  virtual Canvas stretch(Recipe& recipe, Size size) const = 0;

  const nn::VitSettings& settings() const { return tower_.settings; }
  Limits tiles() const { return tiles_; }
  int64_t shuffled_width() const { return int64_t{tower_.settings.width} * kShuffle * kShuffle; }
  Value shuffled(Graph& graph, Pieces pieces) const {
    return nn::merge(tower_.features(graph, pieces), tower_.patches.grids(pieces), kShuffle);
  }

 private:
  nn::Vit tower_;
  Limits tiles_;
};

}  // namespace percepta::families
