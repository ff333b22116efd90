// Qwen3-VL (Qwen, 2025): Qwen2-VL with learned positions as well, and deepstack: some blocks'
// outputs get mergers of their own, and follow the main features in each row.
#include <map>

#include "families/common/qwen_vl.h"

namespace percepta::families {
namespace {

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{
      .width = 1152, .heads = 16, .depth = 27, .activation = Activation::kGeluTanh};
  nn::VitSettings settings = read_vit(source, {blocks, kAnySize, 16, kHalfStatistics}, qwen_keys());
  settings.epsilon = blocks.epsilon;  // A GGUF has the language model's.
  return settings;
}

std::vector<int> read_tapped_blocks(const Source& source, int depth) {
  const Settings& tower = source.tower;
  if (!source.is_gguf()) {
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

class Qwen3Vl : public MergedPatches {
 public:
  explicit Qwen3Vl(const Source& source)
      : MergedPatches(source, read_settings(source), Filter::kBicubic, kQwenMarkers),
        area_rule_(source, cell(), {64, 16384}) {
    const nn::Binder tower = source.weights / Name{"v", "visual"};
    nn::BlockNames names = qwen_block_names();
    names.up = "mlp.linear_fc1";
    names.down = "mlp.linear_fc2";
    patches_ =
        nn::bind_two_frame_patches(tower / Name{"patch_embd", "patch_embed.proj"}, settings());
    positions_ = {tower / Name{"position_embd", "pos_embed"} / "weight", settings().width};
    tower_ = {{tower / Name{"blk", "blocks"}, settings(), names}, read_rotary(source, settings())};
    const nn::Binder mlp = source.weights / Name{"mm", "visual.merger"};
    merger_ = {{tower / Name{"post_ln", "merger.norm"}, settings().width, settings().epsilon},
               nn::Mlp::plain(mlp / Name{"0", "linear_fc1"}, mlp / Name{"2", "linear_fc2"},
                              merged_width()),
               merge()};
    for (const int block : read_tapped_blocks(source, settings().depth)) {
      if (block >= settings().depth || taps_.contains(block))
        source.tower.reject("deepstack_visual_indexes", "it must name different blocks");
      const nn::Binder tap = tower / Name{fmt::format("deepstack.{}", block),
                                          fmt::format("deepstack_merger_list.{}", taps_.size())};
      const nn::Linear up(tap / Name{"fc1", "linear_fc1"}, merged_width());
      taps_[block] = {{tap / "norm", merged_width(), settings().epsilon},
                      {up,
                       Activation::kGelu,
                       {tap / Name{"fc2", "linear_fc2"}, merger_.mlp.outputs(), up.outputs()}}};
    }
  }

  Traits traits() const override {
    const int taps = static_cast<int>(taps_.size());
    return {.width = merger_.mlp.outputs() * (1 + taps),
            .placeholder = "<|image_pad|>",
            .positions = Positions::kMultimodal,
            .deepstack = taps};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    Value x =
        patches_(graph, pieces) + nn::resample(graph.constant(positions_.table), positions_.grid,
                                               grids, nn::Resampling::kLinearByCorners);
    std::vector<Value> features(1);
    x = tower_(x, grids, [&](int block, Value output) {
      const auto tap = taps_.find(block);
      if (tap != taps_.end())
        features.push_back(tap->second.mlp(tap->second.norm(nn::merge(output, grids, merge()))));
    });
    features[0] = merger_(x, grids);
    return join(features);
  }

  void describe(Export& gguf) const override {
    gguf.begin("qwen3vl_merger", settings(), positions_.grid.width * settings().patch);
    gguf.set("spatial_merge_size", merge());
    std::vector<bool> is_tapped(settings().depth);
    for (const auto& [block, tap] : taps_) is_tapped[block] = true;
    gguf.set("is_deepstack_layers", is_tapped);
    gguf.split_frames(patches_.side);
  }

 private:
  /// Unlike the main merger, it norms after merging.
  struct Tap {
    nn::Norm norm;
    nn::Mlp mlp;
  };

  Size size_for(Size picture) const override { return area_rule_(picture); }

  AreaRule area_rule_;
  nn::PatchEmbedding patches_;
  nn::PositionTable positions_;
  nn::RotaryTower tower_;
  QwenMerger merger_;
  std::map<int, Tap> taps_;
};

}  // namespace

extern const Entry kQwen3Vl = entry<Qwen3Vl>("qwen3-vl", [](const Source& source) {
  return source.is_projector("qwen3vl_merger") || source.is_checkpoint("qwen3_vl") ||
         source.is_checkpoint("qwen3_vl_moe");
});

}  // namespace percepta::families
