#include "families/parts/pixtral_tower.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/numbers.h"
#include "families/parts/processor.h"

namespace percepta::families {
namespace {

nn::VitSettings read_pixtral_settings(const Source& source) {
  const bool is_silu = source.is_gguf() && !source.settings.flag("clip.use_gelu", false);
  const nn::TransformerSettings blocks{
      .width = 1024,
      .heads = 16,
      .depth = 24,
      .epsilon = 1e-5F,
      .activation = is_silu ? Activation::kSilu : Activation::kGelu,
      .norm = NormKind::kRms,
      .gated = true,
      .attention_bias = Bias::kIfPresent,
      .mlp_bias = Bias::kIfPresent,
      .head_order = source.is_gguf() ? nn::pairs_adjacent : nn::pairs_apart};
  require_integer(source.settings, "vision_feature_layer", -1);
  return read_vit(source, {blocks, 1024, 16, kClipStatistics, Bias::kIfPresent});
}

nn::BlockNames pixtral_block_names() {
  return {.norm1 = "attention_norm",
          .q = "attention.q_proj",
          .k = "attention.k_proj",
          .v = "attention.v_proj",
          .out = "attention.o_proj",
          .norm2 = "ffn_norm",
          .gate = "feed_forward.gate_proj",
          .up = "feed_forward.up_proj",
          .down = "feed_forward.down_proj"};
}

int find_line_break(const formats::Model& model) {
  constexpr std::string_view kText = "[IMG_BREAK]";
  constexpr int kMostTokens = 1 << 30;
  if (model.settings().has("image_break_token_id"))
    return model.settings().integer("image_break_token_id", 0, kMostTokens);
  // The first file lists added tokens by their number, and the second gives it as a member.
  for (const auto& [file, list] : {std::pair("tokenizer_config.json", "added_tokens_decoder"),
                                   std::pair("tokenizer.json", "added_tokens")}) {
    const Settings tokenizer = model.companion(file);
    if (!tokenizer.has(list)) continue;
    for (const std::string& key : tokenizer.keys(list)) {
      const Settings token = tokenizer.section(list).section(key);
      if (token.text("content", "") != kText) continue;
      int number = -1;
      std::from_chars(key.data(), key.data() + key.size(), number);
      return token.integer("id", 0, kMostTokens,
                           number >= 0 ? std::optional(number) : std::nullopt);
    }
  }
  // Mistral's own repositories have these two instead.
  const Settings encoder = model.companion("params.json").section("vision_encoder");
  if (encoder.has("image_break_token_id"))
    return encoder.integer("image_break_token_id", 0, kMostTokens);
  if (const Settings tekken = model.companion("tekken.json"); tekken.has("special_tokens")) {
    for (const std::string& index : tekken.keys("special_tokens")) {
      const Settings token = tekken.section("special_tokens").section(index);
      if (token.text("token_str", "") == kText) return token.integer("rank", 0, kMostTokens);
    }
  }
  fail(Fault::kModel,
       "{}: no tokenizer file names the token {}; copy tokenizer.json or params.json from the "
       "model's repository",
       model.name(), kText);
}

Weight bind_line_break(const Source& source, int64_t width) {
  const nn::Binder row = source.weights / "v.token_embd.img_break";
  if (source.is_gguf()) return row.exists() ? row.vector(width) : nullptr;
  const nn::Binder resaved = source.weights / "language_model.embed_tokens.weight";
  const nn::Binder table =
      resaved.exists() ? resaved : source.weights / "language_model.model.embed_tokens.weight";
  return table.row(find_line_break(source.model), width);
}

}  // namespace

bool has_pixtral_tower(const Source& source, bool merged) {
  if (source.is_projector("pixtral"))
    return (source.weights / "mm.patch_merger").has_weight() == merged;
  return source.is_checkpoint(merged ? "mistral3" : "llava") && !is_lighton_ocr(source) &&
         source.tower.text("model_type", merged ? "pixtral" : "") == "pixtral";
}

bool is_lighton_ocr(const Source& source) {
  return source.declares("lightonocr", "lighton_ocr") ||
         (source.is_checkpoint("mistral3") &&
          (source.weights / "vision_encoder.ln_pre").has_weight());
}

PixtralTower::PixtralTower(const Source& source, const char* checkpoint_prefix)
    : settings(read_pixtral_settings(source)) {
  const nn::Binder tower = source.weights / Name{"v", checkpoint_prefix};
  patches = nn::bind_patches(tower / Name{"patch_embd", "patch_conv"}, settings);
  pre_norm = nn::rms_norm(tower / Name{"pre_ln", "ln_pre"}, settings.width, settings.epsilon);
  blocks = {{tower / Name{"blk", "transformer.layers"}, settings, pixtral_block_names()},
            read_rotary(source, settings)};
  blocks.rotary.staggered = true;
}

LongestSide::LongestSide(const Source& source, const nn::VitSettings& tower, int merge)
    : cell(tower.patch * merge),
      longest(source.tower.integer(
          "preproc_image_size", 1, 8192,
          source.processor().integer("size.longest_edge", 1, 8192, tower.image_size))),
      filter(read_filter(source, Filter::kBicubic)) {}

Size LongestSide::grid_of(Size picture, const TokenLimits& limits,
                          const std::function<int64_t(Size)>& rows_of) const {
  const auto grid_within = [&](int longest_side) -> Size {
    const double ratio =
        std::max(static_cast<double>(std::max(picture.width, picture.height)) / longest_side, 1.0);
    const auto cells = [&](int side) {
      return ceil_div(std::max(static_cast<int>(side / ratio), 1), cell);
    };
    return {cells(picture.width), cells(picture.height)};
  };
  Size grid = grid_within(longest);
  // The reference has no limit on tokens, so one is met by lowering its limit on the sides.
  for (int cells = std::max(grid.width, grid.height) - 1;
       limits.most && rows_of(grid) > *limits.most; --cells) {
    grid = grid_within(cells * cell);
  }
  return grid;
}

void LongestSide::operator()(Recipe& recipe, const TokenLimits& limits) const {
  const Size grid =
      grid_of(recipe.picture(), limits, [](Size cells) { return cells.area() + cells.height - 1; });
  recipe.add(recipe.resize(recipe.original(), grid * cell, filter));
}

PatchMerger::PatchMerger(const Source& source, const nn::Binder& projector, int64_t width,
                         float epsilon)
    : side((source.is_gguf() ? source.tower : source.settings)
               .integer("spatial_merge_size", 1, 16, 2)),
      norm(nn::rms_norm(
          projector / Name{"input_norm", "norm"}, width,
          static_cast<float>(source.settings.real("text_config.rms_norm_eps", epsilon)))),
      linear(nn::Linear(projector / Name{"patch_merger", "patch_merger.merging_layer"}, width,
                        width * side * side, Bias::kIfPresent)
                 .for_channels_last(width)) {}

nn::Mlp bind_pixtral_mlp(const Source& source, const nn::Binder& projector, int64_t inputs) {
  return nn::Mlp::plain(projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"},
                        inputs,
                        read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
                        Bias::kIfPresent);
}

PixtralProjector::PixtralProjector(const Source& source, int64_t inputs)
    : mlp(bind_pixtral_mlp(source, source.weights / Name{"mm", "multi_modal_projector"}, inputs)),
      line_break(bind_line_break(source, mlp.outputs())) {}

void PixtralProjector::lay_out(PromptLayout& layout) const {
  const Size grid = layout.pieces()[0].grid;
  for (int line = 0; line < grid.height; ++line) {
    if (line > 0 && line_break) layout.add_separator();
    if (line > 0 && !line_break) layout.add_text("[IMG_BREAK]");
    layout.add_cells(0, {0, line}, grid.width);
  }
  layout.add_text("[IMG_END]");
}

void export_pixtral(Export& gguf, const PixtralTower& tower, const LongestSide& tiler,
                    const PixtralProjector& projector) {
  const nn::VitSettings& settings = tower.settings;
  gguf.begin("pixtral", settings, tiler.longest);
  if (tiler.cell > settings.patch) gguf.set("spatial_merge_size", tiler.cell / settings.patch);
  gguf.reorder_heads(settings, nn::pairs_adjacent);
  if (projector.line_break)
    gguf.put("v.token_embd.img_break", {{projector.line_break->columns}, projector.line_break});
}

}  // namespace percepta::families
