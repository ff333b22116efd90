// DeepSeek-OCR (Wei et al., 2025): SAM, shrunk 4 x 4 by two convolutions, feeds CLIP in place of
// its patches. Both results are projected together, for tiles and then an overview.
#include "families/parts/deepseek_sam.h"
#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::deepseek_ocr {
namespace {

constexpr int kOverview = 1024;
constexpr int kTile = 640;
constexpr int kTiny = 512;
constexpr int kCell = DeepseekSam::kCell;
constexpr int kNewline = 0;
constexpr int kEndOfView = 1;

/// With a newline after each line.
constexpr int rows_of_view(int side) { return side / kCell * (side / kCell + 1); }

/// Unlimited-OCR has the same tower, and up to 32 tiles.
Bounds read_tiles(const Source& source) {
  const int most = source.tower.integer("preproc_max_tiles", 0, 256, 9);
  return {std::max(source.tower.integer("preproc_min_tiles", 0, 256, 2), 1), most};
}

nn::VitSettings read_clip(const Source& source) {
  nn::VitSettings settings = read_vit(source, clip_defaults());
  settings.epsilon = clip_defaults().epsilon;     // The file has SAM's.
  source.tower.ignore("projector.scale_factor");  // The converter derives it, and nothing uses it.
  settings.resampling = nn::Resampling::kCubicAntialiased;
  return settings;
}

class DeepseekOcr : public VisionFamily {
 public:
  explicit DeepseekOcr(const Source& source)
      : tiles_(read_tiles(source)),
        clip_(source.weights / "v", read_clip(source)),
        sam_(source, clip_.settings.width),
        projection_(source.weights / "mm.model.fc", int64_t{2} * clip_.settings.width),
        separators_(
            nn::stacked({(source.weights / "v.image_newline").vector(projection_.outputs()),
                         (source.weights / "v.view_seperator").vector(projection_.outputs())})) {
  }  // So spelt.

  Traits traits() const override {
    return {.width = projection_.outputs(),
            .placeholder = "<image>",
            .limits = budget_beside(kTiny).support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    // Under a tight limit, the authors' smaller modes: one view, stretched.
    const int tokens = limits.most.value_or(std::numeric_limits<int>::max());
    const int overview = tokens > rows_of_view(kOverview) ? kOverview
                         : tokens > rows_of_view(kTile)   ? kTile
                                                          : kTiny;
    const int most_tiles = budget_beside(overview).tiles_under(limits);
    const auto least_tiles = static_cast<int>(tiles_.least);
    const Size picture = recipe.picture();
    const bool is_tiled =
        most_tiles >= least_tiles && std::max(picture.width, picture.height) > kTile;
    if (is_tiled) {
      const Size canvas = media::closest_grid(picture, kTile, least_tiles, most_tiles) * kTile;
      recipe.add_tiles(recipe.resize(recipe.original(), canvas, Filter::kBicubic),
                       Size::square(kTile));
    }
    recipe.add(overview == kOverview
                   ? DeepseekSam::padded(recipe, kOverview, Filter::kBicubic)
                   : recipe.resize(recipe.original(), Size::square(overview), Filter::kBicubic),
               is_tiled ? Role::kOverview : Role::kWhole);
  }

  PieceRows rows_of(const Piece& piece) const override { return {piece.size / kCell}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const auto [local, grids] = sam_(graph, pieces);
    const Value global =
        nn::drop_leading(clip_.blocks(clip_.place(local, grids), clip_.sequence(grids)), grids, 1);
    return projection_(join(std::array{global, local}));
  }

  Weight separators() const override { return separators_; }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    const auto add_map = [&](int first_piece, Size pieces, int side) {
      for (int line = 0; line < pieces.height * side; ++line) {
        for (int column = 0; column < pieces.width; ++column)
          layout.add_cells(first_piece + line / side * pieces.width + column, {0, line % side},
                           side);
        layout.add_separator(kNewline);
      }
    };
    add_map(0, recipe.tiles(), kTile / kCell);
    add_map(layout.piece_count() - 1, {1, 1}, layout.pieces().back().grid.width);
    layout.add_separator(kEndOfView);
  }

 private:
  TileBudget budget_beside(int overview) const {
    return {overview == kOverview ? static_cast<int>(tiles_.most) : 0, rows_of_view(kTile),
            rows_of_view(overview) + 1};
  }

  Bounds tiles_;
  nn::Vit clip_;
  DeepseekSam sam_;
  nn::Linear projection_;
  Weight separators_;
};

}  // namespace

extern const Entry kEntry = entry<DeepseekOcr>(
    "deepseek-ocr", [](const Source& source) { return source.is_projector("deepseekocr"); },
    {.text_after = "\n"});

}  // namespace percepta::families::deepseek_ocr
