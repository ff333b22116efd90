// LFM2-VL and LFM2.5-VL (Liquid AI, 2025): SigLIP 2 at the picture's own shape or, for a large one,
// over tiles and a thumbnail; each pixel-shuffled and put through two layers.
#include "base/numbers.h"
#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::lfm2_vl {
namespace {

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings defaults = siglip_defaults();
  defaults.image_size = kAnySize;
  defaults.patch_is_linear = !source.is_gguf();
  defaults.resampling = nn::Resampling::kLinearAntialiased;
  return read_vit(source, defaults);
}

class Lfm2Vl : public VisionFamily {
 public:
  explicit Lfm2Vl(const Source& source)
      : tower_(source.weights / Name{"v", "vision_tower.vision_model"}, read_settings(source)),
        shuffle_(read_merge_side(source.is_gguf() ? source.tower : source.settings,
                                 source.key({"projector.scale_factor", "downsample_factor"}), 2,
                                 tower_.settings)) {
    const int64_t width = int64_t{tower_.settings.width} * shuffle_ * shuffle_;
    const nn::Binder projector = source.weights / Name{"mm", "multi_modal_projector"};
    const nn::Binder norm = projector / Name{"input_norm", "layer_norm"};
    const bool has_norm = source.is_gguf() ? norm.has_weight()
                                           : source.settings.flag("projector_use_layernorm", true);
    // For features from the block before the last, the converter counts one block fewer.
    if (source.is_gguf()) (source.weights / "v.blk" / tower_.settings.depth).ignore();
    if (has_norm) norm_ = {norm, width, nn::kTorchEpsilon};
    mlp_ = nn::Mlp::plain(
        projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"}, width,
        read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
        source.settings.flag("projector_bias", true) ? Bias::kRequired : Bias::kIfPresent);

    // An older GGUF names no filter. The first generation, which has the norm, was trained on
    // bicubic.
    filter_ = read_resampling(source,
                              source.is_gguf() && has_norm ? Filter::kBicubic : Filter::kBilinear);
    const Settings processor = source.processor();
    // llama.cpp's converter copies some of the processor's settings, under a prefix.
    const Settings& tower = source.tower;
    const auto count = [&](const std::string& key, int highest, int usual) {
      return tower.integer("preproc_" + key, 1, highest, processor.integer(key, 1, highest, usual));
    };
    tokens_ = {processor.count("min_image_tokens", 64), processor.count("max_image_tokens", 256)};
    least_tiles_ = count("min_tiles", 256, 2);
    most_tiles_ = processor.flag("do_image_splitting", true) ? count("max_tiles", 256, 10) : 1;
    least_tiles_ = std::min(least_tiles_, most_tiles_);
    tile_ = count("tile_size", 4096, 512);
    if (tile_ % cell() != 0) {
      const bool is_copied = tower.has("preproc_tile_size");
      (is_copied ? tower : processor)
          .reject(is_copied ? "preproc_tile_size" : "tile_size",
                  "a tile must be a whole number of tokens");
    }
    tolerance_ =
        tower.real("preproc_max_pixels_tolerance", processor.real("max_pixels_tolerance", 2));
    has_thumbnail_ = processor.flag("use_thumbnail", true);
  }

  Traits traits() const override {
    return {
        .width = mlp_.outputs(), .placeholder = "<image>", .limits = {.least = true, .most = true}};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    const Size picture = recipe.picture();
    const int64_t cell_area = Size::square(cell()).area();
    const Bounds tokens = tokens_.under(limits);
    const Size fitted = media::with_area_between(picture, cell(), tokens.least * cell_area,
                                                 tokens.most * cell_area, cell());
    const auto rounded = [&](int side) {
      return std::max<double>(round_half_even(static_cast<double>(side) / cell()) * cell(),
                              tower_.settings.patch);
    };
    if (most_tiles_ == 1 || rounded(picture.width) * rounded(picture.height) <=
                                static_cast<double>(tokens.most * cell_area) * tolerance_) {
      return recipe.add(recipe.resize(recipe.original(), fitted, filter_));
    }
    const Size grid = media::closest_grid(picture, tile_, least_tiles_, most_tiles_);
    recipe.add_tiles(recipe.resize(recipe.original(), grid * tile_, filter_), Size::square(tile_));
    if (has_thumbnail_ && grid.area() > 1)
      recipe.add(recipe.resize(recipe.original(), fitted, filter_), Role::kOverview);
  }

  PieceRows rows_of(const Piece& piece) const override { return {piece.size / cell()}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(norm_(nn::merge(tower_(graph, pieces), tower_.patches.grids(pieces), shuffle_)));
  }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    layout.add_text("<|image_start|>");
    for (int index = 0; index < layout.piece_count(); ++index) {
      const auto& [canvas, role, tile] = recipe.cutouts()[index];
      if (role == Role::kOverview) layout.add_text("<|img_thumbnail|>");
      if (role == Role::kTile && layout.piece_count() > 1)
        layout.add_text(fmt::format("<|img_row_{}_col_{}|>", tile.y + 1, tile.x + 1));
      layout.add_piece(index);
    }
    layout.add_text("<|image_end|>");
  }

  void export_to(Export& gguf) const override {
    gguf.begin("lfm2", tower_.settings, tower_.positions.grid.width * tower_.settings.patch);
    gguf.set("projector.scale_factor", shuffle_);
    gguf.put_patches(tower_.patches);
  }

 private:
  int cell() const { return tower_.settings.patch * shuffle_; }

  nn::Vit tower_;
  int shuffle_;
  nn::Norm norm_;
  nn::Mlp mlp_;
  Filter filter_;
  Bounds tokens_;
  int least_tiles_;
  int most_tiles_;
  int tile_;
  double tolerance_;
  bool has_thumbnail_;
};

}  // namespace

extern const Entry kEntry = entry<Lfm2Vl>("lfm2-vl", [](const Source& source) {
  return source.is_projector("lfm2") || source.is_checkpoint("lfm2_vl") ||
         source.is_checkpoint("lfm2-vl");
});

}  // namespace percepta::families::lfm2_vl
