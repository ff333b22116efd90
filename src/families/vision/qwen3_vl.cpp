// Qwen3-VL (Qwen, 2025): Qwen2-VL with learned positions as well, and deepstack: some blocks'
// outputs get mergers of their own, and follow the main features in each row. Qwen3.5 and
// Qwen4 have the same tower without deepstack, and Qwen3-Omni with other names.
#include <map>

#include "families/parts/qwen_vl.h"

namespace percepta::families::qwen3_vl {
namespace {

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{
      .width = 1152, .heads = 16, .depth = 27, .activation = Activation::kGeluTanh};
  nn::VitSettings settings = read_vit(source, {blocks, kAnySize, 16, kHalfStatistics}, qwen_keys());
  settings.epsilon = blocks.epsilon;  // A GGUF has the language model's.
  return settings;
}

bool is_without_deepstack(const Source& source) {
  return std::ranges::any_of(
      std::array{"qwen3_5", "qwen3_5_moe", "qwen4", "qwen4_exp", "qwen4_moe"},
      [&](const char* type) { return source.is_checkpoint(type); });
}

bool is_omni(const Source& source) {
  return (source.is_checkpoint("qwen3_omni_moe") ||
          source.is_checkpoint("qwen3_omni_moe_thinker")) &&
         source.is_declared();
}

/// In a GGUF, only the second tower tells Qwen3-Omni from Qwen3-VL.
bool hears(const Source& source) {
  return is_omni(source) || source.settings.flag("clip.has_audio_encoder", false);
}

AreaRule read_area_rule(const Source& source, int cell) {
  return hears(source) ? AreaRule::in_pixels(source, cell, {3136, 12845056})
                       : AreaRule(source, cell, {64, 16384});
}

struct MergerNames {
  const char* taps = "deepstack_merger_list";
  const char* norm = "norm";
  const char* up = "linear_fc1";
  const char* down = "linear_fc2";
};

std::vector<int> read_tapped_blocks(const Source& source, int depth) {
  const Settings& tower = source.tower;
  if (!source.is_gguf()) {
    if (is_without_deepstack(source)) return {};
    return tower.has("deepstack_visual_indexes")
               ? tower.integers("deepstack_visual_indexes", 0, depth - 1)
               : std::vector{8, 16, 24};
  }
  std::vector<int> blocks;
  for (int index = 0; index < depth; ++index) {
    if (tower.flag(fmt::format("is_deepstack_layers.{}", index), false)) blocks.push_back(index);
  }
  return blocks;
}

class Qwen3Vl : public VisionFamily {
 public:
  explicit Qwen3Vl(const Source& source)
      : settings_(read_settings(source)),
        cells_(source, settings_, Filter::kBicubic),
        area_rule_(read_area_rule(source, cells_.side)) {
    const nn::Binder tower = source.weights / Name{"v", "visual"};
    nn::BlockNames names = qwen_block_names();
    names.up = "mlp.linear_fc1";
    names.down = "mlp.linear_fc2";
    patches_ = {tower / Name{"patch_embd", "patch_embed.proj"}, settings_};
    positions_ = {tower / Name{"position_embd", "pos_embed"} / "weight", settings_.width};
    tower_ = {{tower / Name{"blk", "blocks"}, settings_, names}, read_rotary(source, settings_)};
    const MergerNames parts =
        is_omni(source) ? MergerNames{"merger_list", "ln_q", "mlp.0", "mlp.2"} : MergerNames{};
    const nn::Binder mlp = source.weights / Name{"mm", "visual.merger"};
    merger_ = {
        {tower / Name{"", "merger"} / Name{"post_ln", parts.norm}, settings_.width,
         settings_.epsilon},
        nn::Mlp::plain(mlp / Name{"0", parts.up}, mlp / Name{"2", parts.down}, cells_.merged_width),
        cells_.merge};
    for (const int block : read_tapped_blocks(source, settings_.depth)) {
      if (block >= settings_.depth || taps_.contains(block))
        source.tower.reject("deepstack_visual_indexes", "it must name different blocks");
      const nn::Binder tap = tower / Name{fmt::format("deepstack.{}", block),
                                          fmt::format("{}.{}", parts.taps, taps_.size())};
      const nn::Linear up(tap / Name{"fc1", parts.up}, cells_.merged_width);
      taps_[block] = {{tap / Name{"norm", parts.norm}, cells_.merged_width, settings_.epsilon},
                      {up,
                       Activation::kGelu,
                       {tap / Name{"fc2", parts.down}, merger_.mlp.outputs(), up.outputs()}}};
    }
  }

  Traits traits() const override {
    const int taps = static_cast<int>(taps_.size());
    Traits traits = qwen_traits(merger_.mlp.outputs() * (1 + taps));
    traits.deepstack = taps;
    return traits;
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    cells_.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    Value x =
        patches_(graph, pieces) + nn::resample(graph.constant(positions_.table), positions_.grid,
                                               grids, nn::Resampling::kLinearByCorners);
    std::vector<Value> features(1);
    x = tower_(x, grids, [&](int block, Value output) {
      const auto tap = taps_.find(block);
      if (tap != taps_.end())
        features.push_back(
            tap->second.mlp(tap->second.norm(nn::merge(output, grids, cells_.merge))));
    });
    features[0] = merger_(x, grids);
    return join(features);
  }

  video::Rule bind_video(const Source& source) const override {
    // Qwen3-Omni's positions in time are fractions, which the interface cannot give.
    if (hears(source)) return nullptr;
    return video::qwen3(source, cells_);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("qwen3vl_merger", settings_, positions_.grid.width * settings_.patch);
    gguf.set("spatial_merge_size", cells_.merge);
    std::vector<bool> is_tapped(settings_.depth);
    for (const auto& [block, tap] : taps_) is_tapped[block] = true;
    gguf.set("is_deepstack_layers", is_tapped);
    gguf.split_frames(settings_.patch);
    gguf.join_qkv();
  }

 private:
  /// Unlike the main merger, it norms after merging.
  struct Tap {
    nn::Norm norm;
    nn::Mlp mlp;
  };

  nn::VitSettings settings_;
  Cells cells_;
  AreaRule area_rule_;
  nn::TwoFramePatches patches_;
  nn::PositionTable positions_;
  nn::RotaryTower tower_;
  QwenMerger merger_;
  std::map<int, Tap> taps_;
};

}  // namespace

extern const Entry kEntry = entry<Qwen3Vl>(
    "qwen3-vl",
    [](const Source& source) {
      return source.is_projector("qwen3vl_merger") || source.is_checkpoint("qwen3_vl") ||
             source.is_checkpoint("qwen3_vl_moe") || is_without_deepstack(source) ||
             is_omni(source);
    },
    {.most_rows = 4096, .limit_key = "clip.vision.image_max_pixels"});

}  // namespace percepta::families::qwen3_vl
