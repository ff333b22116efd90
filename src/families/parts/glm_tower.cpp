#include "families/parts/glm_tower.h"

namespace percepta::families {

namespace {

nn::VitSettings read_settings(const Source& source, bool is_later) {
  const nn::TransformerSettings blocks{
      .width = is_later ? 1024 : 1536,
      .heads = is_later ? 16 : 12,
      .depth = 24,
      .epsilon = 1e-5F,
      .activation = Activation::kSilu,
      .norm = NormKind::kRms,
      .gated = true,
      .qk_norm = is_later ? nn::QkNorm::kEachHead : nn::QkNorm::kNone,
      .attention_bias = Bias::kIfPresent,
      .mlp_bias = Bias::kIfPresent};
  TowerKeys keys = qwen_keys();
  keys.epsilon = "rms_norm_eps";
  return read_vit(source, {blocks, kAnySize, 14, kClipStatistics}, keys);
}

}  // namespace

GlmTower::GlmTower(const Source& source, Form form, float limit)
    : settings_(read_settings(source, form == Form::kLater)),
      cells_(source, settings_, Filter::kBicubic) {
  const int width = settings_.width;
  const nn::Binder tower = source.weights / Name{"v", "visual"};
  patches_ = {tower / Name{"patch_embd", "patch_embed.proj"}, settings_};
  if (form == Form::kFirst) {
    patch_norm_ =
        nn::rms_norm(tower / Name{"norm_embd", "post_conv_layernorm"}, width, settings_.epsilon);
    positions_ = {tower / Name{"position_embd", "embeddings.position_embedding"} / "weight", width};
  }
  tower_ = {{tower / Name{"blk", "blocks"}, settings_, qwen_block_names()},
            read_rotary(source, settings_)};
  post_norm_ = nn::rms_norm(tower / Name{"post_ln", "post_layernorm"}, width, settings_.epsilon);
  const nn::Binder merger = source.weights / Name{"mm.patch_merger", "visual.downsample"};
  merger_ =
      nn::Linear::of_kernel(merger, (merger / "weight").axis(0), width, Size::square(cells_.merge));
  const nn::Binder glu = source.weights / Name{"mm", "visual.merger"};
  projector_ = {{glu / Name{"model.fc", "proj"}, glu / Name{"post_norm", "post_projection_norm"},
                 glu / Name{"gate", "gate_proj"}, glu / Name{"up", "up_proj"},
                 glu / Name{"down", "down_proj"}},
                merger_.outputs()};
  projector_.mlp.limit = limit;
  for (nn::Block& block : tower_.blocks) block.mlp.limit = limit;
}

Traits GlmTower::traits() const {
  return {.width = projector_.outputs(),
          .placeholder = "<|image|>",
          .markers = {"<|begin_of_image|>", "<|end_of_image|>"},
          .positions = Positions::kMultimodal,
          .limits = AreaRule::kSupport};
}

Value GlmTower::operator()(Graph& graph, Pieces pieces) const {
  const Grids grids = patches_.grids(pieces);
  Value x = patch_norm_(patches_(graph, pieces));
  if (positions_.table != nullptr)
    x = x + nn::resample(graph.constant(positions_.table), positions_.grid, grids,
                         nn::Resampling::kCubic);
  return projector_(merger_(nn::merge(post_norm_(tower_(x, grids)), grids, cells_.merge)));
}

void GlmTower::export_to(Export& gguf, std::string_view projector) const {
  gguf.begin(projector, settings_, std::max(positions_.grid.width, 1) * settings_.patch);
  gguf.set("spatial_merge_size", cells_.merge);
  gguf.split_frames(settings_.patch);
}

}  // namespace percepta::families
