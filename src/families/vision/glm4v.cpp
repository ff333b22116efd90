// GLM-4.1V and later (Zhipu AI, 2025): Qwen2-VL's pattern with learned positions as well, and a
// gated projector. GLM-OCR has no such positions, and norms its queries and keys.
#include "families/parts/qwen_vl.h"

namespace percepta::families {
namespace {

bool is_ocr(const Source& source) {
  return source.is_gguf() ? (source.weights / "v.blk.0.attn_q_norm").has_weight()
                          : source.is_checkpoint("glm_ocr") ||
                                source.tower.text("model_type", "") == "glm_ocr_vision";
}

nn::VitSettings read_settings(const Source& source) {
  const bool ocr = is_ocr(source);
  const nn::TransformerSettings blocks{.width = ocr ? 1024 : 1536,
                                       .heads = ocr ? 16 : 12,
                                       .depth = 24,
                                       .epsilon = 1e-5F,
                                       .activation = Activation::kSilu,
                                       .norm = NormKind::kRms,
                                       .gated = true,
                                       .qk_norm = ocr ? nn::QkNorm::kEachHead : nn::QkNorm::kNone,
                                       .attention_bias = Bias::kIfPresent,
                                       .mlp_bias = Bias::kIfPresent};
  TowerKeys keys = qwen_keys();
  keys.epsilon = "rms_norm_eps";
  return read_vit(source, {blocks, kAnySize, 14, kClipStatistics}, keys);
}

class Glm4v : public VisionFamily {
 public:
  explicit Glm4v(const Source& source)
      : settings_(read_settings(source)),
        cells_(source, settings_, Filter::kBicubic),
        area_rule_(source, cells_.side, {8, 6144}, 2) {
    const int width = settings_.width;
    const nn::Binder tower = source.weights / Name{"v", "visual"};
    patches_ = {tower / Name{"patch_embd", "patch_embed.proj"}, settings_};
    if (!is_ocr(source)) {
      patch_norm_ =
          nn::rms_norm(tower / Name{"norm_embd", "post_conv_layernorm"}, width, settings_.epsilon);
      positions_ = {tower / Name{"position_embd", "embeddings.position_embedding"} / "weight",
                    width};
    }
    tower_ = {{tower / Name{"blk", "blocks"}, settings_, qwen_block_names()},
              read_rotary(source, settings_)};
    post_norm_ = nn::rms_norm(tower / Name{"post_ln", "post_layernorm"}, width, settings_.epsilon);
    const nn::Binder merger = source.weights / Name{"mm.patch_merger", "visual.downsample"};
    merger_ = nn::Linear::of_kernel(merger, (merger / "weight").axis(0), width,
                                    Size::square(cells_.merge));
    const nn::Binder glu = source.weights / Name{"mm", "visual.merger"};
    projector_ = {{glu / Name{"model.fc", "proj"}, glu / Name{"post_norm", "post_projection_norm"},
                   glu / Name{"gate", "gate_proj"}, glu / Name{"up", "up_proj"},
                   glu / Name{"down", "down_proj"}},
                  merger_.outputs()};
  }

  Traits traits() const override {
    return {.width = projector_.outputs(),
            .placeholder = "<|image|>",
            .markers = {"<|begin_of_image|>", "<|end_of_image|>"},
            .positions = Positions::kMultimodal,
            .limits = AreaRule::kSupport};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    cells_.stretch(recipe, area_rule_(at_least_a_cell(recipe.picture()), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    Value x = patch_norm_(patches_(graph, pieces));
    if (positions_.table != nullptr)
      x = x + nn::resample(graph.constant(positions_.table), positions_.grid, grids,
                           nn::Resampling::kCubic);
    return projector_(merger_(nn::merge(post_norm_(tower_(x, grids)), grids, cells_.merge)));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("glm4v", settings_, std::max(positions_.grid.width, 1) * settings_.patch);
    gguf.set("spatial_merge_size", cells_.merge);
    gguf.split_frames(settings_.patch);
  }

 private:
  Size at_least_a_cell(Size picture) const {
    const double scale =
        std::max(1.0, static_cast<double>(cells_.side) / std::min(picture.width, picture.height));
    const auto scaled = [&](int side) { return static_cast<int>(std::min(side * scale, 1e9)); };
    return {scaled(picture.width), scaled(picture.height)};
  }

  nn::VitSettings settings_;
  Cells cells_;
  AreaRule area_rule_;
  nn::TwoFramePatches patches_;
  nn::Norm patch_norm_;
  nn::PositionTable positions_;
  nn::RotaryTower tower_;
  nn::Norm post_norm_;
  nn::Linear merger_;
  nn::GluProjector projector_;
};

}  // namespace

extern const Entry kGlm4v = entry<Glm4v>("glm4v", [](const Source& source) {
  return source.is_projector("glm4v") || source.is_checkpoint("glm4v") ||
         source.is_checkpoint("glm4v_moe") || source.is_checkpoint("glm46v") ||
         source.is_checkpoint("glm_ocr");
});

}  // namespace percepta::families
