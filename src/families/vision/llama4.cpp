// Llama 4 (Meta, 2025): Mllama's tiles and an overview, each through a ViT with rotary positions as
// well, then a pixel shuffle and three layers.
#include <cmath>

#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::llama4 {
namespace {

nn::Vit bind_tower(const Source& source) {
  nn::VitSettings settings =
      read_vit(source, {{768, 16, 34, nn::kTorchEpsilon}, 448, 14, kHalfStatistics},
               {.epsilon = "norm_eps"});
  // The reference ignores its config here.
  settings.epsilon = nn::kTorchEpsilon;
  settings.activation = Activation::kGelu;
  settings.rotary = {.base = read_rotary(source, settings).base, .column_first = true, .origin = 1};
  settings.head_order = nn::pairs_adjacent;
  settings.pre_norm = true;
  settings.patch_bias = Bias::kIfPresent;
  settings.class_tokens = 1;

  nn::VitNames names{"patch_embedding.linear", "class_embedding", "positional_embedding_vlm",
                     "layernorm_pre",          "model.layers",    "layernorm_post"};
  names.block = nn::llama_block_names("mlp.fc1", "mlp.fc2");
  // llama.cpp 1.0's converter writes Gemma 4's name for it.
  if ((source.weights / "v.blk.0.attn_post_norm").has_weight())
    names.block_in_gguf.norm2 = "attn_post_norm";
  nn::Vit tower(source.weights / Name{"v", "vision_model"}, settings, names);
  // The class token comes last, which only the table can tell.
  const int64_t last = tower.positions.table->rows - 1;
  tower.positions.table =
      nn::with_rows(tower.positions.table, [=](int64_t row) { return row == 0 ? last : row - 1; });
  return tower;
}

int read_shuffle(const Source& source, const nn::VitSettings& tower) {
  const double ratio = source.tower.real("pixel_shuffle_ratio", 0.5);
  const int side = static_cast<int>(std::clamp(std::round(1 / ratio), 1.0, 16.0));
  return read_merge_side(source.tower, "projector.scale_factor", side, tower);
}

class Llama4 : public VisionFamily {
 public:
  explicit Llama4(const Source& source)
      : tower_(bind_tower(source)),
        shuffle_(read_shuffle(source, tower_.settings)),
        filter_(read_filter(source, Filter::kBilinear)) {
    const Settings processor = source.processor();
    require_flag(processor, "resize_to_max_canvas", false);
    for (const char* key : {"size.width", "size.height"})
      require_integer(processor, key, tower_.settings.image_size);
    const int64_t rows = (tower_.settings.grid() / shuffle_).area();
    budget_ = {processor.integer("max_patches", 1, 256, 16), rows, rows};
    const nn::Binder mlp = source.weights / Name{"mm.model.mlp", "vision_model.vision_adapter.mlp"};
    mlp_ = nn::Mlp::plain(mlp / Name{"1", "fc1"}, mlp / Name{"2", "fc2"},
                          tower_.settings.width * Size::square(shuffle_).area(), Activation::kGelu,
                          Bias::kIfPresent);
    projection_ = {source.weights / Name{"mm.model.fc", "multi_modal_projector.linear_1"},
                   mlp_.outputs(), Bias::kIfPresent};
  }

  Traits traits() const override {
    return {
        .width = projection_.outputs(), .placeholder = "<|patch|>", .limits = budget_.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    const int most = std::max(budget_.tiles_under(limits), 1);
    std::vector<Size> grids;
    for (int lines = 1; lines <= most; ++lines) {
      for (int columns = 1; columns * lines <= most; ++columns) grids.push_back({columns, lines});
    }
    const Size picture = recipe.picture();
    const int side = tower_.settings.image_size;
    const Size grid = media::tightest_grid<float>(picture, side, grids);
    const Canvas canvas = fit_on_tiles(recipe, grid, side, filter_);
    if (grid.area() == 1) return recipe.add(canvas);
    recipe.add_tiles(canvas, Size::square(side));
    recipe.add(recipe.resize(recipe.original(), Size::square(side), filter_), Role::kOverview);
  }

  PieceRows rows_of(const Piece& /*piece*/) const override {
    return {tower_.settings.grid() / shuffle_};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value x =
        nn::merge(tower_.features(graph, pieces), tower_.patches.grids(pieces), shuffle_);
    return projection_(activate(mlp_(x), Activation::kGelu));
  }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    const int tiles = layout.piece_count() - 1;
    layout.add_text("<|image_start|>");
    for (int piece = 0; piece < tiles; ++piece) {
      layout.add_piece(piece);
      const bool ends_line = (piece + 1) % recipe.tiles().width == 0;
      layout.add_text(ends_line ? "<|tile_y_separator|>" : "<|tile_x_separator|>");
    }
    layout.add_text("<|image|>");
    layout.add_piece(tiles);
    layout.add_text("<|image_end|>");
  }

  void export_to(Export& gguf) const override {
    gguf.begin("llama4", tower_.settings);
    gguf.set("projector.scale_factor", shuffle_);
  }

 private:
  nn::Vit tower_;
  int shuffle_;
  Filter filter_;
  TileBudget budget_;
  nn::Mlp mlp_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry = entry<Llama4>(
    "llama4", [](const Source& source) { return source.declares("llama4", "llama4"); });

}  // namespace percepta::families::llama4
