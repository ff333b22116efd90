// InternVL 2.5 to 3.5 (Chen et al., 2024): InternViT over tiles, then a norm and two layers. The 6B
// tower has RMS norms, of its queries and keys too. Checkpoints come in transformers' layout and in
// the authors' own.
#include "families/parts/closest_tiles.h"
#include "families/parts/processor.h"
#include "families/video/rules.h"

namespace percepta::families::internvl {
namespace {

bool is_authors_layout(const Source& source) { return source.is_checkpoint("internvl_chat"); }

nn::VitSettings read_settings(const Source& source) {
  const Settings& tower = source.tower;
  const bool own = is_authors_layout(source);
  nn::VitSettings defaults{{.width = 1024,
                            .heads = 16,
                            .depth = 24,
                            .layer_scale = true,
                            .attention_bias = Bias::kIfPresent},
                           448,
                           14,
                           kImageNetStatistics};
  const bool is_rms = source.is_gguf()
                          ? !(source.weights / "v.blk.0.ln1.bias").exists()
                          : tower.text("norm_type", own ? "rms_norm" : "layer_norm") == "rms_norm";
  const bool norms_qk = source.is_gguf()
                            ? (source.weights / "v.blk.0.attn_q_norm").has_weight()
                            : tower.flag(own ? "qk_normalization" : "use_qk_norm", own);
  if (is_rms) defaults.norm = NormKind::kRms;
  if (norms_qk) defaults.qk_norm = nn::QkNorm::kAllHeads;
  defaults.class_tokens = 1;
  defaults.post_norm = !tower.flag("use_mean_pooling", true);

  const nn::VitSettings settings = read_vit(source, defaults);
  require_flag(tower, "use_absolute_position_embeddings", true);
  require_integer(source.settings, own ? "select_layer" : "vision_feature_layer", -1);
  require_integer(source.settings, "force_image_size", settings.image_size);
  require_text(source.settings, "ps_version", "v2");
  require_flag(source.settings, "use_thumbnail", true);
  if (source.settings.real("downsample_ratio", 0.5) != 0.5)
    source.settings.reject("downsample_ratio", "only 0.5 is implemented");
  return settings;
}

nn::Vit bind_tower(const Source& source) {
  if (is_authors_layout(source)) {
    return {source.weights / Name{"v", "vision_model"},
            read_settings(source),
            {.positions = "embeddings.position_embedding",
             .block = {.norm1 = "norm1",
                       .qkv = "attn.qkv",
                       .q_norm = "attn.q_norm",
                       .k_norm = "attn.k_norm",
                       .out = "attn.proj",
                       .scale1 = "ls1",
                       .norm2 = "norm2",
                       .up = "mlp.fc1",
                       .down = "mlp.fc2",
                       .scale2 = "ls2"}}};
  }
  return {source.weights / Name{"v", "vision_tower"},
          read_settings(source),
          {.patches = "embeddings.patch_embeddings.projection",
           .class_tokens = "embeddings.cls_token",
           .positions = "embeddings.position_embeddings",
           .layers = "encoder.layer",
           .post_norm = "layernorm",
           .block = {.norm1 = "layernorm_before",
                     .q = "attention.q_proj",
                     .k = "attention.k_proj",
                     .v = "attention.v_proj",
                     .q_norm = "attention.q_norm",
                     .k_norm = "attention.k_norm",
                     .out = "attention.projection_layer",
                     .scale1 = "lambda_1",
                     .norm2 = "layernorm_after",
                     .up = "mlp.fc1",
                     .down = "mlp.fc2",
                     .scale2 = "lambda_2"}}};
}

ClosestTiles read_tiler(const Source& source, const ShuffledVit& tower) {
  const auto read = [&](const Settings& settings, std::string_view least_key,
                        std::string_view most_key) {
    const int least = settings.integer(least_key, 1, 256, 1);
    return tower.tiler(least, settings.integer(most_key, least, 256, 12));
  };
  if (source.is_gguf()) return read(source.tower, "preproc_min_tiles", "preproc_max_tiles");
  if (is_authors_layout(source))
    return read(source.settings, "min_dynamic_patch", "max_dynamic_patch");
  return read(source.processor(), "min_patches", "max_patches");
}

class Internvl : public VisionFamily {
 public:
  explicit Internvl(const Source& source)
      : tower_(source, bind_tower(source)),
        tiler_(read_tiler(source, tower_)),
        filter_(read_filter(source, Filter::kBicubic)) {
    const bool own = is_authors_layout(source);
    // The authors' code tiles a picture itself, and never crops as their processor's file says.
    if (own) source.processor().ignore("do_center_crop");
    const nn::Binder projector =
        source.weights / Name{"mm.model.mlp", own ? "mlp1" : "multi_modal_projector"};
    const auto part = [&](const char* number, const char* name) {
      return projector / Name{number, own ? number : name};
    };
    norm_ = {part("0", "layer_norm"), tower_.width(), nn::kTorchEpsilon};
    mlp_ =
        nn::Mlp::plain(part("1", "linear_1"), part("3", "linear_2"), tower_.width(),
                       read_activation(source.settings, "projector_hidden_act", Activation::kGelu));
  }

  Traits traits() const override {
    return {.width = mlp_.outputs(),
            .placeholder = "<IMG_CONTEXT>",
            .markers = kInternvlMarkers,
            .limits = tiler_.budget.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    tiler_(recipe, limits,
           [&](Size size) { return recipe.resize(recipe.original(), size, filter_); });
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.grid()}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(norm_(tower_(graph, pieces)));
  }

  video::Rule bind_video(const Source& /*source*/) const override {
    return video::internvl(tiler_.side, tower_.grid().area(), filter_);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("internvl", tower_.vit.settings);
    gguf.set("projector.scale_factor", ShuffledVit::kShuffle);
    gguf.set("preproc_min_tiles", tiler_.least_tiles);
    gguf.set("preproc_max_tiles", tiler_.budget.most_tiles);
    gguf.split_qkv();
  }

 private:
  ShuffledVit tower_;
  ClosestTiles tiler_;
  Filter filter_;
  nn::Norm norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<Internvl>("internvl", [](const Source& source) {
  return source.is_projector("internvl") || source.is_checkpoint("internvl") ||
         is_authors_layout(source);
});

}  // namespace percepta::families::internvl
