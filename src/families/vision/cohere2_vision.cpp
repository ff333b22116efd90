// Command A Vision (Cohere, 2025): SigLIP over stretched tiles and an overview, then a pixel
// shuffle and a gated MLP.
#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::cohere2_vision {
namespace {

class Cohere2Vision : public VisionFamily {
 public:
  explicit Cohere2Vision(const Source& source)
      : tower_(source.weights / Name{"v", "vision_tower.vision_model"}, read_settings(source)),
        shuffle_(read_merge_side(source.is_gguf() ? source.tower : source.settings,
                                 source.key({"projector.scale_factor", "downsample_factor"}), 2,
                                 tower_.settings)),
        filter_(read_filter(source, Filter::kBicubic)) {
    const Settings processor = source.processor();
    for (const char* key : {"size.width", "size.height"})
      require_integer(processor, key, tower_.settings.image_size);
    const int most_tiles =
        processor.flag("crop_to_patches", true) ? processor.integer("max_patches", 1, 256, 12) : 1;
    budget_ = {source.tower.integer("preproc_max_tiles", 1, 256, most_tiles), grid().area(),
               grid().area()};
    const nn::Binder projector = source.weights / Name{"mm", "multi_modal_projector"};
    const nn::Binder down = projector / Name{"2", "linear_2"};
    const int64_t inner = (down / "weight").axis(-1);
    const nn::Linear both(projector / Name{"1", "linear_1"}, 2 * inner,
                          tower_.settings.width * Size::square(shuffle_).area());
    mlp_ = {both.part({0, inner}), Activation::kSilu, {down, inner}, both.part({inner, inner})};
  }

  Traits traits() const override {
    return {.width = mlp_.outputs(), .placeholder = "<|IMG_PATCH|>", .limits = budget_.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    const int most = std::max(budget_.tiles_under(limits), 1);
    std::vector<Size> grids;
    for (int columns = 1; columns <= most; ++columns) {
      for (int lines = 1; columns * lines <= most; ++lines) grids.push_back({columns, lines});
    }
    const int side = tower_.settings.image_size;
    const Size tiles = media::tightest_grid<double>(recipe.picture(), side, grids);
    if (tiles.area() > 1)
      recipe.add_tiles(recipe.resize(recipe.original(), tiles * side, filter_), Size::square(side));
    recipe.add(recipe.resize(recipe.original(), Size::square(side), filter_),
               tiles.area() > 1 ? Role::kOverview : Role::kWhole);
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {grid()}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(nn::merge(tower_(graph, pieces), tower_.patches.grids(pieces), shuffle_));
  }

  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    layout.add_text("<|START_OF_IMG|>");
    for (int piece = 0; piece < layout.piece_count(); ++piece) {
      layout.add_piece(piece);
      layout.add_text("<|IMG_LINE_BREAK|>");
    }
    layout.add_text("<|END_OF_IMG|>");
  }

  void export_to(Export& gguf) const override {
    gguf.begin("cohere2v", tower_.settings);
    gguf.set("projector.scale_factor", shuffle_);
    gguf.set("preproc_max_tiles", budget_.most_tiles);
  }

 private:
  static nn::VitSettings read_settings(const Source& source) {
    nn::VitSettings defaults = siglip_defaults();
    defaults.normalization = kClipStatistics;
    return read_vit(source, defaults);
  }

  Size grid() const { return tower_.settings.grid() / shuffle_; }

  nn::Vit tower_;
  int shuffle_;
  Filter filter_;
  TileBudget budget_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<Cohere2Vision>("cohere2-vision", [](const Source& source) {
  return source.declares("cohere2v", "cohere2_vision");
});

}  // namespace percepta::families::cohere2_vision
