// Step3-VL and Step 3.7 (StepFun, 2026): Meta's Perception Encoder over crops and an overview, and
// two strided convolutions.
#include "base/numbers.h"
#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "nn/convolution.h"

namespace percepta::families::step3_vl {
namespace {

constexpr int kShrink = 4;

nn::Vit bind_tower(const Source& source) {
  TowerKeys keys;
  if (source.tower.has("width")) keys = {"width", "heads", "layers"};
  const nn::TransformerSettings blocks{.width = 1536,
                                       .heads = 16,
                                       .depth = 47,
                                       .epsilon = nn::kTorchEpsilon,
                                       .activation = Activation::kQuickGelu,
                                       .layer_scale = true,
                                       .head_order = nn::pairs_adjacent};
  nn::VitSettings settings =
      read_vit(source, {blocks, 728, 14, kClipStatistics, Bias::kIfPresent}, keys);
  for (const char* key : {"use_cls_token", "use_ln_post"}) require_flag(source.tower, key, false);
  settings.resampling = nn::Resampling::kLinear;
  settings.pre_norm = true;
  settings.post_norm = false;
  settings.rotary = {.base = read_rotary(source, settings).base, .column_first = true};
  return {source.weights / Name{"v", "vision_model"},
          settings,
          {.patches = "conv1",
           .positions = "positional_embedding",
           .pre_norm = "ln_pre",
           .layers = "transformer.resblocks",
           .block = {.norm1 = "ln_1",
                     .qkv = "attn.in_proj_",
                     .out = "attn.out_proj",
                     .scale1 = "ls_1.gamma",
                     .norm2 = "ln_2",
                     .up = "mlp.c_fc",
                     .down = "mlp.c_proj",
                     .scale2 = "ls_2.gamma"}}};
}

Size within(Size picture, int longest) {
  const double scale = static_cast<double>(longest) / std::max(picture.width, picture.height);
  if (scale >= 1) return picture;
  return {std::max(static_cast<int>(picture.width * scale), 1),
          std::max(static_cast<int>(picture.height * scale), 1)};
}

/// The picture is stretched to `grid` windows.
struct Crops {
  Size grid;
  Size window;
};

class Step3Vl : public VisionFamily {
 public:
  explicit Step3Vl(const Source& source) : tower_(bind_tower(source.with_optional_processor())) {
    const Source lenient = source.with_optional_processor();
    const Settings processor = lenient.processor();
    filter_ = read_filter(lenient, Filter::kBilinear);
    require_integer(processor, "size.height", tower_.settings.image_size);
    require_integer(source.settings, "understand_projector_stride", 2);
    require_integer(source.tower, "projector.scale_factor", kShrink);
    crop_ = processor.integer("patch_size", tower_.settings.patch, 4096, 504);
    longest_ = source.tower.integer("preproc_image_size", 1, 16384,
                                    processor.integer("max_image_size", 1, 16384, 3024));
    budget_ = {std::numeric_limits<int>::max(), grid_of(crop_).area(),
               grid_of(tower_.settings.image_size).area()};
    first_shrink_ =
        nn::Convolution::dense(source.weights / Name{"mm.0", "vision_model.vit_downsampler1"},
                               tower_.settings.width, {3, 3}, 2, Bias::kRequired);
    second_shrink_ =
        nn::Convolution::dense(source.weights / Name{"mm.1", "vision_model.vit_downsampler2"},
                               first_shrink_.outputs(), {3, 3}, 2, Bias::kRequired);
    projection_ = {source.weights / Name{"mm.model.fc", "vit_large_projector"},
                   second_shrink_.outputs(), Bias::kIfPresent};
  }

  Traits traits() const override {
    return {
        .width = projection_.outputs(), .placeholder = "<im_patch>", .limits = budget_.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    Canvas whole = recipe.original();
    const int short_side = std::min(whole.size().width, whole.size().height);
    const int long_side = std::max(whole.size().width, whole.size().height);
    if (short_side < 32 && long_side > 4 * short_side)
      whole = recipe.pad(whole, Size::square(long_side), {}, {});
    const Size limited = within(whole.size(), longest_);
    Crops crops = crops_of(limited);
    // The reference has no limit on tokens, so one is met by lowering its limit on the sides.
    for (int longest = std::min(long_side, longest_) - crop_ / 2;
         crops.grid.area() > budget_.tiles_under(limits); longest -= crop_ / 2 + 1) {
      crops = longest >= crop_ ? crops_of(within(whole.size(), longest)) : Crops{};
    }
    const auto [grid, window] = crops;
    if (grid.area() > 0) {
      const Canvas canvas =
          recipe.resize(whole, {grid.width * window.width, grid.height * window.height}, filter_);
      for (int index = 0; index < grid.area(); ++index) {
        const Point place{index % grid.width, index / grid.width};
        const Canvas crop =
            canvas.crop({{place.x * window.width, place.y * window.height}, window});
        recipe.add(recipe.resize(crop, Size::square(crop_), filter_), Role::kTile, place);
      }
    }
    recipe.add(recipe.resize(recipe.resize(whole, limited, filter_),
                             Size::square(tower_.settings.image_size), filter_),
               grid.area() > 0 ? Role::kOverview : Role::kWhole);
  }

  PieceRows rows_of(const Piece& piece) const override { return {grid_of(piece.size.width)}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projection_(
        second_shrink_(first_shrink_({tower_(graph, pieces), tower_.patches.grids(pieces)}))
            .values);
  }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    const int crops = layout.piece_count() - 1;
    for (int piece = 0; piece < crops; ++piece) {
      if (piece > 0 && recipe.cutouts()[piece].tile.x == 0) layout.add_text("<patch_newline>");
      layout.add_piece(piece, {"<patch_start>", "<patch_end>"});
    }
    layout.add_piece(crops, {"<im_start>", "<im_end>"});
  }

  void export_to(Export& gguf) const override {
    gguf.begin("step3vl", tower_.settings);
    gguf.set("projector.scale_factor", kShrink);
    gguf.set("preproc_image_size", longest_);
  }

 private:
  Size grid_of(int side) const {
    return Size::square(ceil_div(side / tower_.settings.patch, kShrink));
  }

  Crops crops_of(Size picture) const {
    const int short_side = std::min(picture.width, picture.height);
    const int long_side = std::max(picture.width, picture.height);
    const bool is_small = long_side <= tower_.settings.image_size;
    if (is_small && 2 * long_side <= 3 * short_side) return {};
    const int window = is_small                     ? short_side
                       : long_side > 4 * short_side ? std::min(short_side, crop_)
                                                    : crop_;
    const auto count = [&](int side) {
      return side < window ? 1 : side / window + (side % window > 0.2 * window ? 1 : 0);
    };
    return {{count(picture.width), count(picture.height)},
            {std::min(picture.width, window), std::min(picture.height, window)}};
  }

  nn::Vit tower_;
  Filter filter_ = Filter::kBilinear;
  int crop_ = 0;
  int longest_ = 0;
  TileBudget budget_;
  nn::Convolution first_shrink_;
  nn::Convolution second_shrink_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry = entry<Step3Vl>("step3-vl", [](const Source& source) {
  return source.declares("step3vl", "step3p7") || source.has_architecture("StepVLFor");
});

}  // namespace percepta::families::step3_vl
