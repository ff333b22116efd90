#include "families/parts/qwen_vl.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "media/sizing.h"

namespace percepta::families {

Cells::Cells(const Source& source, const nn::VitSettings& tower, Filter usual,
             std::string_view merge_key)
    : merge(read_merge_side(source.tower, merge_key, 2, tower)),
      side(tower.patch * merge),
      merged_width(int64_t{tower.width} * merge * merge),
      filter(read_filter(source, usual)) {
  // A processor that disagrees with its tower hands it the pixels in another order.
  const Settings processor = source.processor();
  for (const auto& [key, of_tower] :
       {std::pair("merge_size", merge), {"patch_size", tower.patch}}) {
    if (processor.count(key, of_tower) != of_tower) {
      processor.reject(
          key,
          fmt::format("the vision tower has {}; use the model's own processor file", of_tower));
    }
  }
}

AreaRule::AreaRule(const Source& source, int cell, Bounds defaults, int frames) : cell_(cell) {
  const Settings processor = source.processor();
  const int64_t area = Size::square(cell).area();
  const auto pixels = [&](const std::string& key, const char* edge_key, int64_t cells) -> int64_t {
    constexpr int kMost = std::numeric_limits<int>::max();
    if (source.tower.has("image_" + key)) return source.tower.integer("image_" + key, 1, kMost);
    for (const std::string& spelling : {key, "size." + key, std::string(edge_key)}) {
      if (processor.has(spelling)) return processor.integer(spelling, frames, kMost) / frames;
    }
    return cells * area;
  };
  pixels_ = {pixels("min_pixels", "size.shortest_edge", defaults.least),
             pixels("max_pixels", "size.longest_edge", defaults.most)};
}

AreaRule AreaRule::in_pixels(const Source& source, int cell, Bounds defaults) {
  AreaRule rule(source, 1, defaults);
  rule.cell_ = cell;
  return rule;
}

void AreaRule::export_to(Export& gguf) const {
  gguf.set("image_min_pixels", static_cast<int>(pixels_.least));
  gguf.set("image_max_pixels", static_cast<int>(pixels_.most));
}

void AreaRule::check_aspect_ratio(Size picture) {
  constexpr int64_t kMaxAspectRatio = 200;
  const auto [short_side, long_side] = std::minmax(picture.width, picture.height);
  if (long_side > kMaxAspectRatio * short_side) {
    fail(Fault::kInput, "an image of {} x {} is beyond this model's aspect ratio of {}; crop it",
         picture.width, picture.height, kMaxAspectRatio);
  }
}

Size AreaRule::operator()(Size picture, const TokenLimits& limits) const {
  check_aspect_ratio(picture);
  const auto [least, most] = pixels_.under(limits, Size::square(cell_).area());
  return media::with_area_between(picture, cell_, least, most);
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

nn::VitSettings read_qwen25_settings(const Source& source, int key_heads) {
  const nn::TransformerSettings blocks{.width = 3584,
                                       .heads = 16,
                                       .depth = 32,
                                       .activation = Activation::kSilu,
                                       .norm = NormKind::kRms,
                                       .gated = true,
                                       .key_heads = key_heads};
  return read_vit(source, {blocks, kAnySize, 14, kClipStatistics, Bias::kIfPresent}, qwen_keys());
}

Traits qwen_traits(int64_t width) {
  return {.width = width,
          .placeholder = "<|image_pad|>",
          .markers = kQwenMarkers,
          .positions = Positions::kMultimodal,
          .limits = AreaRule::kSupport};
}

Qwen2Tower::Qwen2Tower(const Source& source, const nn::VitSettings& of_tower,
                       const nn::BlockNames& names)
    : settings(of_tower), cells(source, settings, Filter::kBicubic) {
  const nn::Binder tower = source.weights / Name{"v", "visual"};
  const nn::Binder mlp = source.weights / Name{"mm", "visual.merger.mlp"};
  patches = {tower / Name{"patch_embd", "patch_embed.proj"}, settings};
  blocks = {{tower / Name{"blk", "blocks"}, settings, names}, read_rotary(source, settings)};
  merger = {
      {tower / Name{"post_ln", "merger.ln_q"}, settings.width, settings.epsilon, settings.norm},
      nn::Mlp::plain(mlp / 0, mlp / 2, cells.merged_width),
      cells.merge};
}

Value Qwen2Tower::operator()(Graph& graph, Pieces pieces) const {
  const Grids grids = patches.grids(pieces);
  return merger(blocks(patches(graph, pieces), grids), grids);
}

void Qwen2Tower::read_windows(const Settings& tower) {
  blocks.window = tower.integer("window_size", cells.side, 4096, 112) / cells.side * cells.merge;
  blocks.full_attention = tower.has("fullatt_block_indexes")
                              ? tower.integers("fullatt_block_indexes", 0, Settings::kMaxCount)
                              : nn::every_nth_block(settings.depth, tower.count("n_wa_pattern", 8));
}

void Qwen2Tower::export_to(Export& gguf, std::string_view projector) const {
  constexpr int kNominalSize = 560;
  gguf.begin(projector, settings, kNominalSize);
  gguf.set("spatial_merge_size", cells.merge);
  gguf.split_frames(settings.patch);
  if (settings.key_heads == 0) gguf.split_qkv();
  if (blocks.window == 0) return;
  const std::vector<int>& full = blocks.full_attention;
  gguf.set("window_size", blocks.window * settings.patch);
  gguf.set("n_wa_pattern", (full.empty() ? settings.depth : full.front()) + 1);
}

}  // namespace percepta::families
