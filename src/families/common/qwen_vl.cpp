#include "families/common/qwen_vl.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "media/sizing.h"

namespace percepta::families {

AreaRule::AreaRule(const Source& source, int cell, Limits defaults, int frames) : cell_(cell) {
  const Settings processor = source.model.processor();
  const int64_t area = Size::square(cell).area();
  const auto pixels = [&](std::string_view key, std::string_view newer_key, int cells) -> int64_t {
    if (!processor.has(key)) key = newer_key;
    if (!processor.has(key)) return cells * area;
    return processor.integer(key, frames, std::numeric_limits<int>::max()) / frames;
  };
  least_pixels_ = pixels("min_pixels", "size.shortest_edge", defaults.least);
  most_pixels_ = pixels("max_pixels", "size.longest_edge", defaults.most);
  if (const auto tokens = source.choices.min_tokens.take()) {
    least_pixels_ = *tokens * area;
    most_pixels_ = std::max(most_pixels_, least_pixels_);
  }
  if (const auto tokens = source.choices.max_tokens.take()) {
    most_pixels_ = *tokens * area;
    least_pixels_ = std::min(least_pixels_, most_pixels_);
  }
}

Size AreaRule::operator()(Size picture) const {
  constexpr int64_t kMaxAspectRatio = 200;
  const auto [short_side, long_side] = std::minmax(picture.width, picture.height);
  if (long_side > kMaxAspectRatio * short_side) {
    fail(Fault::kInput, "a picture of {} x {} is beyond this model's aspect ratio of {}; crop it",
         picture.width, picture.height, kMaxAspectRatio);
  }
  return media::with_area_between(picture, cell_, least_pixels_, most_pixels_);
}

TowerKeys qwen_keys() { return {.heads = "num_heads", .depth = "depth"}; }

nn::BlockNames qwen_block_names() {
  return {.norm1 = "norm1",
          .qkv = "attn.qkv",
          .q = "attn.q",
          .k = "attn.k",
          .v = "attn.v",
          .q_norm = "attn.q_norm",
          .k_norm = "attn.k_norm",
          .out = "attn.proj",
          .norm2 = "norm2",
          .gate = "mlp.gate_proj",
          .up = "mlp.up_proj",
          .down = "mlp.down_proj"};
}

Qwen2Pattern::Qwen2Pattern(const Source& source, const nn::VitSettings& settings,
                           const nn::BlockNames& names)
    : MergedPatches(source, settings, Filter::kBicubic, kQwenMarkers),
      area_rule_(source, cell(), {4, 16384}) {
  const nn::Binder tower = source.weights / Name{"v", "visual"};
  const nn::Binder mlp = source.weights / Name{"mm", "visual.merger.mlp"};
  patches_ = nn::bind_two_frame_patches(tower / Name{"patch_embd", "patch_embed.proj"}, settings);
  tower_ = {{tower / Name{"blk", "blocks"}, settings, names}, read_rotary(source, settings)};
  merger_ = {
      {tower / Name{"post_ln", "merger.ln_q"}, settings.width, settings.epsilon, settings.norm},
      nn::Mlp::plain(mlp / 0, mlp / 2, merged_width()),
      merge()};
}

void Qwen2Pattern::use_windows(int side, std::vector<int> full_attention) {
  tower_.window = side;
  tower_.full_attention = std::move(full_attention);
}

void Qwen2Pattern::describe_as(std::string_view projector, Export& gguf) const {
  constexpr int kNominalSize = 560;
  gguf.begin(projector, settings(), kNominalSize);
  gguf.set("spatial_merge_size", merge());
  gguf.split_frames(patches_.side);
  gguf.split_qkv();
  if (tower_.window == 0) return;
  const std::vector<int>& full = tower_.full_attention;
  gguf.set("window_size", tower_.window * patches_.side);
  gguf.set("n_wa_pattern", (full.empty() ? settings().depth : full.front()) + 1);
}

Value Qwen2Pattern::forward(Graph& graph, Pieces pieces) const {
  const Grids grids = patches_.grids(pieces);
  return merger_(tower_(patches_(graph, pieces), grids), grids);
}

}  // namespace percepta::families
