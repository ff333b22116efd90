// Idefics3 and SmolVLM (Laurençon et al., 2024): SigLIP over tiles and then the whole, each
// pixel-shuffled and projected.
#include <algorithm>
#include "base/error.h"
#include "base/numbers.h"
#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "families/video/rules.h"

namespace percepta::families::idefics3 {
namespace {

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings defaults = siglip_defaults();
  defaults.width = 1152;
  defaults.heads = 16;
  defaults.patch = 32;
  return read_vit(source, defaults);
}

/// Sets the longer side to `side`, and the other to `adjust` of its truncated share.
template <class Adjust>
Size with_long_side(Size from, int side, Adjust adjust) {
  const double ratio = static_cast<double>(from.width) / from.height;
  if (from.width >= from.height) return {side, adjust(static_cast<int>(side / ratio))};
  return {adjust(static_cast<int>(side * ratio)), side};
}

class Idefics3 : public VisionFamily {
 public:
  explicit Idefics3(const Source& source)
      : tower_(source.weights / Name{"v", "model.vision_model"}, read_settings(source)),
        shuffle_(read_merge_side(source.is_gguf() ? source.tower : source.settings,
                                 source.key({"projector.scale_factor", "scale_factor"}), 2,
                                 tower_.settings)),
        projection_(
            source.weights / Name{"mm.model.fc", "model.connector.modality_projection.proj"},
            int64_t{tower_.settings.width} * shuffle_ * shuffle_, Bias::kIfPresent),
        filter_(read_filter(source, Filter::kLanczos)) {
    const int tile = tower_.settings.image_size;
    const Settings processor = source.processor();
    require_integer(processor, "max_image_size.longest_edge", tile);
    splits_ = processor.flag("do_image_splitting", true);
    longest_ = (source.is_gguf() ? source.tower : processor)
                   .count(source.key({"preproc_image_size", "size.longest_edge"}), 4 * tile);
    const int64_t rows = grid().area();
    budget_ = {std::numeric_limits<int>::max(), rows, rows};
  }

  Traits traits() const override {
    return {.width = projection_.outputs(), .placeholder = "<image>", .limits = budget_.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    const Size tile = Size::square(tower_.settings.image_size);
    const int most_tiles = budget_.tiles_under(limits);
    int longest = longest_;
    while (longest > tile.width &&
           (whole_tiles(scaled(recipe.picture(), longest)) / tile.width).area() > most_tiles) {
      longest = round_up(longest, tile.width) - tile.width;
    }
    Canvas canvas = recipe.resize(recipe.original(), scaled(recipe.picture(), longest), filter_);
    if (splits_) canvas = recipe.resize(canvas, whole_tiles(canvas.size()), filter_);
    const bool is_tiled = splits_ && canvas.size() != tile;
    if (is_tiled) recipe.add_tiles(canvas, tile);
    recipe.add(recipe.resize(canvas, tile, filter_), is_tiled ? Role::kOverview : Role::kWhole);
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {grid()}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    return projection_(nn::merge(tower_(graph, pieces), tower_.patches.grids(pieces), shuffle_));
  }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    const int tiles = layout.piece_count() - 1;
    for (int piece = 0; piece < tiles; ++piece) {
      const auto [column, row] = recipe.cutouts()[piece].tile;
      layout.add_text(fmt::format("<fake_token_around_image><row_{}_col_{}>", row + 1, column + 1));
      layout.add_piece(piece);
      if (column + 1 == recipe.tiles().width) layout.add_text("\n");
    }
    if (tiles > 0) layout.add_text("\n");
    layout.add_text("<fake_token_around_image><global-img>");
    layout.add_piece(tiles);
    layout.add_text("<fake_token_around_image>");
  }

  video::Rule bind_video(const Source& source) const override {
    if (source.is_checkpoint("idefics3")) return nullptr;
    return video::smolvlm(source, tower_.settings.image_size, grid().area(), longest_, scaled);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("idefics3", tower_.settings);
    gguf.set("projector.scale_factor", shuffle_);
    gguf.set("preproc_image_size", longest_);
  }

 private:
  Size grid() const { return tower_.settings.grid() / shuffle_; }

  static Size scaled(Size picture, int longest) {
    constexpr int kLongest = 4096;
    const Size even =
        with_long_side(picture, longest, [](int side) { return std::max(side + side % 2, 1); });
    if (std::max(even.width, even.height) <= kLongest) return even;
    return with_long_side(even, kLongest, [](int side) { return std::max(side, 1); });
  }

  Size whole_tiles(Size size) const {
    const auto whole = [tile = tower_.settings.image_size](int side) {
      return round_up(std::max(side, 1), tile);
    };
    return with_long_side(size, whole(std::max(size.width, size.height)), whole);
  }

  nn::Vit tower_;
  int shuffle_;
  nn::Linear projection_;
  Filter filter_;
  bool splits_;
  int longest_;
  TileBudget budget_;
};

}  // namespace

extern const Entry kEntry = entry<Idefics3>("idefics3", [](const Source& source) {
  return source.is_projector("idefics3") || source.is_checkpoint("idefics3") ||
         source.is_checkpoint("smolvlm");
});

}  // namespace percepta::families::idefics3
