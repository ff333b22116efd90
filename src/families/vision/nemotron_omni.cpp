// Nemotron Omni (NVIDIA, 2026): RADIO, a ViT with register tokens, over the whole picture within a
// budget of patches, then a pixel shuffle and two layers.
#include <cmath>

#include "base/numbers.h"
#include "families/parts/closest_tiles.h"
#include "families/parts/nemotron.h"

namespace percepta::families::nemotron_omni {
namespace {

constexpr int kShuffle = 2;

/// What a checkpoint calls its parts.
struct Layout {
  std::string tower;
  nn::VitNames names;
  std::string frame_pairs;
  std::array<std::string, 3> projector;
};

/// The Nano model has RADIO's own names, and the later ones have others.
Layout layout_of(const Source& source) {
  nn::BlockNames block{.norm1 = "norm1",
                       .qkv = "attn.qkv",
                       .q = "attention.attention.query",
                       .k = "attention.attention.key",
                       .v = "attention.attention.value",
                       .out = "attn.proj",
                       .scale1 = "layer_scale1.lambda1",
                       .norm2 = "norm2",
                       .up = "mlp.fc1",
                       .down = "mlp.fc2",
                       .scale2 = "layer_scale2.lambda1"};
  if (!(source.weights / "vision_model.embeddings.patch_projection").has_weight()) {
    return {"vision_model.radio_model.model",
            {"patch_generator.embedder", "patch_generator.cls_token.token",
             "patch_generator.pos_embed", "", "blocks", "", block},
            "patch_generator.video_embedder",
            {"mlp1.0", "mlp1.1", "mlp1.3"}};
  }
  block.out = "attention.output.dense";
  return {"vision_model",
          {"embeddings.patch_projection", "embeddings.cls_register_token",
           "embeddings.position_embedding", "", "encoder.layer", "", block},
          "embeddings.video_patch_projection",
          {"vision_projector.mlp1.norm", "vision_projector.mlp1.linear1",
           "vision_projector.mlp1.linear2"}};
}

nn::VitSettings read_settings(const Source& source, const nn::Binder& tower,
                              const nn::VitNames& names) {
  nn::VitSettings defaults{{1280, 16, 32}, kAnySize, 16, kClipStatistics, Bias::kIfPresent};
  const Settings processor = source.processor();
  for (const auto& [key, channels] : {std::pair("norm_mean", &defaults.normalization.mean),
                                      {"norm_std", &defaults.normalization.deviation}}) {
    for (int c = 0; c < kRgb; ++c)
      (*channels)[c] =
          static_cast<float>(processor.real(fmt::format("{}.{}", key, c), (*channels)[c]));
  }
  nn::VitSettings settings = read_vit(source, defaults);
  nemotron::restore_statistics(source, settings);
  const nn::Binder tokens = tower / Name{"class_embd", names.class_tokens};
  settings.class_tokens = static_cast<int>(std::min<int64_t>(tokens.rows_of(settings.width), 256));
  settings.class_has_position = settings.post_norm = false;
  settings.resampling = nn::Resampling::kLinear;
  settings.layer_scale =
      (tower / Name{"blk", names.layers} / 0 / Name{"ls1.weight", names.block.scale1}).exists();
  require_flag(source.tower, "use_swiglu_ffn", false);
  require_reals(source.tower, "layerscale_value", {1});
  require_integer(source.tower, "projector.scale_factor", kShuffle);
  require_integer(processor, "patch_size", settings.patch);
  for (const Settings& file : {source.settings, processor})
    require_reals(file, "downsample_ratio", {0.5});
  return settings;
}

nn::Vit bind_tower(const Source& source) {
  const Layout layout = layout_of(source);
  const nn::Binder tower = source.weights / Name{"v", layout.tower};
  // For clips, for a pooled summary, and for pixels that have not been normalised.
  (tower / Name{"patch_embd.weight.1", layout.frame_pairs}).ignore();
  for (const char* level : {"", "radio_model"}) {
    for (const char* name : {"summary_idxs", "input_conditioner"})
      (source.weights / level / name).ignore();
  }
  return {tower, read_settings(source, tower, layout.names), layout.names};
}

Bounds read_patches(const Source& source, int side) {
  const auto [least, most] =
      read_squares(source, side, "min_num_patches", "max_num_patches", {1024, 13312});
  const int64_t context = source.processor().integer("max_model_len", 1, INT32_MAX, 16384);
  return {least, std::max(std::min((context - 4) * kShuffle * kShuffle, most), least)};
}

Size grid_for(Size picture, int patch, Bounds patches) {
  Size grid{round_half_even(static_cast<double>(picture.width) / patch + 0.5),
            round_half_even(static_cast<double>(picture.height) / patch + 0.5)};
  const auto towards = [&](int64_t count) {
    return std::sqrt(static_cast<double>(count) / static_cast<double>(grid.area()));
  };
  const double shrink = std::min(towards(patches.most), 1.0);
  for (int* side : {&grid.width, &grid.height})
    *side = std::max(static_cast<int>(shrink * *side), 1);
  if (patches.most > patches.least && grid.area() < patches.least) {
    const double grow = towards(patches.least);
    for (int* side : {&grid.width, &grid.height}) *side = static_cast<int>(std::ceil(grow * *side));
  }
  for (int* side : {&grid.height, &grid.width}) {
    if (*side % kShuffle == 0) continue;
    const bool has_room = grid.area() / *side * (*side + 1) <= patches.most;
    *side = has_room ? *side + 1 : std::max(*side - 1, kShuffle);
  }
  return grid;
}

class NemotronOmni : public VisionFamily {
 public:
  explicit NemotronOmni(const Source& source)
      : tower_(bind_tower(source)),
        patches_(read_patches(source, tower_.settings.patch)),
        filter_(read_resampling(source, Filter::kBicubic)) {
    const nn::VitSettings& settings = tower_.settings;
    const nn::Binder last =
        source.weights / Name{"v.post_ln", "vision_projector.vision_final_layernorm"};
    if (last.has_weight()) tower_.post_norm = {last, settings.width, settings.epsilon};
    const auto [norm, up, down] = layout_of(source).projector;
    const int64_t merged = int64_t{settings.width} * kShuffle * kShuffle;
    norm_ = nn::rms_norm(source.weights / Name{"mm.model.mlp.0", norm}, merged, 1e-5F);
    mlp_ = nn::Mlp::plain(source.weights / Name{"mm.model.mlp.1", up},
                          source.weights / Name{"mm.model.mlp.3", down}, merged,
                          Activation::kReluSquared, Bias::kIfPresent);
  }

  Traits traits() const override {
    return {.width = mlp_.outputs(),
            .placeholder = "<image>",
            .markers = kInternvlMarkers,
            .limits = {.least = true, .most = true}};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    const int patch = tower_.settings.patch;
    Bounds patches = patches_.under(limits, int64_t{kShuffle} * kShuffle);
    // The rule enlarges only below an upper bound that is higher.
    if (limits.least && !limits.most) patches.most = std::max(patches.most, 2 * patches.least);
    Size grid = grid_for(recipe.picture(), patch, patches);
    // Its rounding can pass the bound, which a user's limit must not.
    while (limits.most && grid.area() > patches.most)
      (grid.width > grid.height ? grid.width : grid.height) -= kShuffle;
    recipe.add(recipe.resize_unrounded(recipe.original(), grid * patch, filter_,
                                       tower_.settings.normalization));
  }
  PieceRows rows_of(const Piece& piece) const override {
    return {piece.size / (tower_.settings.patch * kShuffle)};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = tower_.patches.grids(pieces);
    const auto& [table, grid] = tower_.positions;
    Value x = tower_.patches(graph, pieces) +
              nn::resample_and_crop(graph.constant(table), grid, grids, nn::Resampling::kLinear);
    x = tower_.blocks(nn::surround(graph.constant(tower_.class_tokens), x, grids),
                      tower_.sequence(grids));
    x = tower_.post_norm(nn::drop_leading(x, grids, tower_.settings.class_tokens));
    return mlp_(norm_(nn::merge(x, grids, kShuffle)));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("nemotron_omni", tower_.settings, 512);
    gguf.set("projector.scale_factor", kShuffle);
    export_squares(gguf, patches_, tower_.settings.patch);
    gguf.put_patches(tower_.patches);
  }

 private:
  nn::Vit tower_;
  Bounds patches_;
  Filter filter_;
  nn::Norm norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<NemotronOmni>("nemotron-omni", [](const Source& source) {
  if (!source.has_architecture("NemotronH_"))
    return source.is_projector("nemotron_omni") || nemotron::is_omni_under_v2_type(source);
  const Layout layout = layout_of(source);
  return source.settings.text("architectures.0").find("Omni") != std::string::npos &&
         (source.weights / layout.tower / layout.names.patches).has_weight();
});

}  // namespace percepta::families::nemotron_omni
