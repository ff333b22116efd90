// DINOv3 (Siméoni et al., 2025): DINOv2 with registers, and rotary positions in place of learned
// ones. Pooled: the class token.
#include "families/parts/plain_vit.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::dinov3 {
namespace {

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{.width = 384,
                                       .heads = 6,
                                       .depth = 12,
                                       .epsilon = nn::kTorchEpsilon,
                                       .gated = source.tower.flag("use_gated_mlp", false),
                                       .layer_scale = true,
                                       .attention_bias = Bias::kIfPresent,
                                       .mlp_bias = Bias::kIfPresent};
  nn::VitSettings settings = read_vit(source, {blocks, 224, 16, kImageNetStatistics});
  settings.class_tokens = 1 + source.tower.integer("num_register_tokens", 0, 1024, 0);
  settings.resampling = nn::Resampling::kLinear;  // Only so that any size suits it.
  settings.rotary = {.base = read_rotary(source, settings, 100).base, .is_relative = true};
  return settings;
}

class Dinov3 : public VisionFamily {
 public:
  explicit Dinov3(const Source& source)
      : settings_(read_settings(source)),
        framing_(read_framing(source, Framing::stretched(224, Filter::kBilinear), settings_)) {
    require_flag(source.processor(), "do_center_crop", false);
    const int width = settings_.width;
    const nn::Binder tower = tower_under(source, "dinov3_vit");
    patches_ = nn::bind_patches(tower / "embeddings.patch_embeddings", settings_);
    tokens_ = (tower / "embeddings.cls_token").vector(width);
    const nn::Binder registers = tower / "embeddings.register_tokens";
    if (settings_.class_tokens > 1) {
      tokens_ = nn::stacked({tokens_, registers.matrix(settings_.class_tokens - 1, width)});
    } else if (registers.axis(-1) != width) {
      registers.ignore();  // It is stored even when it is empty.
    }
    (tower / "embeddings.mask_token").ignore();  // Only training uses it.
    blocks_ = {tower / "layer",
               settings_,
               {.norm1 = "norm1",
                .q = "attention.q_proj",
                .k = "attention.k_proj",
                .v = "attention.v_proj",
                .out = "attention.o_proj",
                .scale1 = "layer_scale1.lambda1",
                .norm2 = "norm2",
                .gate = "mlp.gate_proj",
                .up = "mlp.up_proj",
                .down = "mlp.down_proj",
                .scale2 = "layer_scale2.lambda1"}};
    last_norm_ = {tower / "norm", width, settings_.epsilon};
  }

  Traits traits() const override { return {settings_.width}; }

  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override {
    const Size size = framing_.stretch
                          ? *framing_.stretch
                          : media::with_short_side(recipe.picture(), framing_.short_side);
    recipe.add(
        recipe.resize_unrounded(recipe.original(), size, framing_.filter, settings_.normalization));
  }
  PieceRows rows_of(const Piece& piece) const override {
    return {piece.size / settings_.patch, settings_.class_tokens};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    const Value x = nn::surround(graph.constant(tokens_), patches_(graph, pieces), grids);
    return last_norm_(blocks_(x, settings_.sequence(grids)));
  }

  video::Rule bind_video(const Source& /*source*/) const override { return video::plain(*this); }

  std::optional<Pooling> bind_pooling(const Source& /*source*/) const override {
    return Pooling{settings_.width, [this](Value hidden, Pieces pieces) {
                     return nn::first_rows(hidden, patches_.grids(pieces), settings_.class_tokens);
                   }};
  }

 private:
  nn::VitSettings settings_;
  Framing framing_;
  nn::PatchEmbedding patches_;
  Weight tokens_;
  nn::Blocks blocks_;
  nn::Norm last_norm_;
};

}  // namespace

extern const Entry kEntry = entry<Dinov3>(
    "dinov3", [](const Source& source) { return source.is_checkpoint("dinov3_vit"); });

}  // namespace percepta::families::dinov3
