// Inkling 2 (2026): a ViT with learned and rotary positions over the picture at
// its own size, padded to whole cells. 2 x 2 patches are merged, and go through two layers.
#include "base/numbers.h"
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::inkling2 {
namespace {

/// Of the padding, on the scale from 0 to 255.
constexpr float kBelowBlack = -1;

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{.width = 1024,
                                       .heads = 16,
                                       .depth = 23,
                                       .epsilon = 1e-5F,
                                       .layer_scale = true,
                                       .head_order = nn::pairs_adjacent};
  const int patch = source.tower.integer("native_patch_size", 1, 256, 20);
  nn::VitSettings settings =
      read_vit(source, {blocks, kAnySize, patch, kHalfStatistics, Bias::kIfPresent});
  settings.patch_is_linear = !source.is_gguf();
  settings.class_tokens = 1;
  settings.class_has_position = settings.post_norm = false;
  settings.pre_norm = true;
  settings.resampling = nn::Resampling::kLinear;
  settings.rotary = {.base = read_rotary(source, settings).base, .column_first = true, .origin = 1};
  return settings;
}

nn::VitNames names() {
  nn::VitNames names{
      .positions = "embeddings.position_embedding", .pre_norm = "ln_pre", .layers = "layers"};
  names.block.norm1 = "ln_1";
  names.block.scale1 = "ls_1.gamma";
  names.block.norm2 = "ln_2";
  names.block.up = "mlp.c_fc";
  names.block.down = "mlp.c_proj";
  names.block.scale2 = "ls_2.gamma";
  return names;
}

class Inkling2 : public VisionFamily {
 public:
  explicit Inkling2(const Source& source)
      : tower_(source.weights / Name{"v", "visual.backbone"}, read_settings(source), names()),
        merge_(read_merge_side(
            source.tower,
            source.tower.has("adapter_merge_size") ? "adapter_merge_size" : "spatial_merge_size", 2,
            tower_.settings)),
        cell_(merge_ * tower_.settings.patch) {
    const int width = tower_.settings.width;
    for (const char* key : {"size.width", "size.height"})
      require_integer(source.processor(), key, cell_);
    const nn::Binder position =
        source.weights /
        Name{"v.class_position_embd.weight", "visual.backbone.embeddings.cls_position_embedding"};
    tower_.class_tokens = nn::combined(tower_.class_tokens, position.vector(width), std::plus());
    mlp_ = nn::Mlp::plain(source.weights / Name{"mm.1", "visual.proj_in"},
                          source.weights / Name{"mm.2", "visual.proj_out"},
                          int64_t{width} * merge_ * merge_, tower_.settings.activation,
                          Bias::kIfPresent);
  }

  Traits traits() const override {
    return {.width = mlp_.outputs(),
            .placeholder = "<|unused_200054|>",
            .markers = {"<|content_image|>", ""},
            .limits = {.most = true},
            .background = media::kChequerboard};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    const auto whole = [&](Size size) {
      return Size{round_up(size.width, cell_), round_up(size.height, cell_)};
    };
    Canvas content = recipe.original();
    // The reference has no limit.
    if (limits.most && (whole(content.size()) / cell_).area() > *limits.most) {
      const Size bounds = media::cells_within(content.size(), cell_, *limits.most) * cell_;
      content =
          recipe.resize(content, media::fitted_within(content.size(), bounds), Filter::kBicubic);
    }
    recipe.add(recipe.pad_unrounded(content, whole(content.size()), kBelowBlack,
                                    tower_.settings.normalization));
  }
  PieceRows rows_of(const Piece& piece) const override { return {piece.size / cell_}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(nn::merge(tower_.features(graph, pieces), tower_.patches.grids(pieces), merge_));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("inkling2v", tower_.settings, tower_.positions.grid.width * tower_.settings.patch);
    gguf.set("spatial_merge_size", merge_);
    gguf.put_patches(tower_.patches);
  }

 private:
  nn::Vit tower_;
  int merge_;
  int cell_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<Inkling2>("inkling2",
                                            [](const Source& source) {
                                              return source.declares("inkling2v", "inkling2") ||
                                                     source.declares("inkling2v", "inkling2_loop");
                                            },
                                            {.most_rows = 4096});

}  // namespace percepta::families::inkling2
