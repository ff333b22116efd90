#include "families/common/pixtral_pattern.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/numbers.h"
#include "families/common/processor.h"

namespace percepta::families {
namespace {

nn::VitSettings read_settings(const Source& source) {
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
      .adjacent_pairs = source.is_gguf()};
  require_integer(source.settings, "vision_feature_layer", -1);
  return read_vit(source, {blocks, 1024, 16, kClipStatistics, Bias::kIfPresent});
}

nn::BlockNames block_names() {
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

int find_token(const formats::Model& model, std::string_view text) {
  // The first file lists added tokens by their number, and the second gives it as a member.
  for (const auto& [file, list] : {std::pair("tokenizer_config.json", "added_tokens_decoder"),
                                   std::pair("tokenizer.json", "added_tokens")}) {
    const Settings tokenizer = model.companion(file);
    if (!tokenizer.has(list)) continue;
    for (const std::string& key : tokenizer.keys(list)) {
      const Settings token = tokenizer.section(list).section(key);
      if (token.text("content", "") != text) continue;
      int number = -1;
      std::from_chars(key.data(), key.data() + key.size(), number);
      return token.integer("id", 0, 1 << 30, number >= 0 ? std::optional(number) : std::nullopt);
    }
  }
  fail(Fault::kModel,
       "{}: no tokenizer file names the token {}; copy tokenizer.json from the model's repository",
       model.name(), text);
}

Weight bind_line_break(const Source& source, int64_t width) {
  if (source.is_gguf()) return (source.weights / "v.token_embd.img_break").vector(width);
  const nn::Binder resaved = source.weights / "language_model.embed_tokens.weight";
  const nn::Binder table =
      resaved.exists() ? resaved : source.weights / "language_model.model.embed_tokens.weight";
  return table.row(find_token(source.model, "[IMG_BREAK]"), width);
}

}  // namespace

bool PixtralPattern::matches(const Source& source, bool merged) {
  if (source.is_projector("pixtral"))
    return (source.weights / "mm.patch_merger").has_weight() == merged;
  return source.is_checkpoint(merged ? "mistral3" : "llava") &&
         source.tower.text("model_type", merged ? "pixtral" : "") == "pixtral";
}

PixtralPattern::PixtralPattern(const Source& source, int merge)
    : settings_(read_settings(source)),
      cell_(settings_.patch * merge),
      longest_side_(
          source.model.processor().integer("size.longest_edge", 1, 8192, settings_.image_size)),
      most_rows_(source.choices.max_tokens.take()),
      filter_(read_filter(source, Filter::kBicubic)) {
  const nn::Binder tower = source.weights / Name{"v", "vision_tower"};
  const nn::Binder projector = source.weights / Name{"mm", "multi_modal_projector"};
  patches_ = nn::bind_patches(tower / Name{"patch_embd", "patch_conv"}, settings_);
  pre_norm_ = nn::rms_norm(tower / Name{"pre_ln", "ln_pre"}, settings_.width, settings_.epsilon);
  tower_ = {{tower / Name{"blk", "transformer.layers"}, settings_, block_names()},
            read_rotary(source, settings_)};
  tower_.rotary.staggered = true;
  projector_ = nn::Mlp::plain(
      projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"}, settings_.width,
      read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
      Bias::kIfPresent);
  line_break_ = bind_line_break(source, projector_.outputs());
}

Size PixtralPattern::grid_within(Size picture, int longest_side) const {
  const double ratio =
      std::max(static_cast<double>(std::max(picture.width, picture.height)) / longest_side, 1.0);
  const auto cells = [&](int side) {
    return ceil_div(std::max(static_cast<int>(side / ratio), 1), cell_);
  };
  return {cells(picture.width), cells(picture.height)};
}

void PixtralPattern::cut(Recipe& recipe) const {
  Size grid = grid_within(recipe.picture(), longest_side_);
  // The reference has no limit on tokens, so one is met by lowering its limit on the sides.
  for (int cells = std::max(grid.width, grid.height) - 1;
       most_rows_ && grid.area() + grid.height - 1 > *most_rows_; --cells) {
    grid = grid_within(recipe.picture(), cells * cell_);
  }
  recipe.add(recipe.resize(recipe.original(), grid * cell_, filter_));
}

void PixtralPattern::describe(Export& gguf) const {
  gguf.begin("pixtral", settings_, longest_side_);
  if (cell_ > settings_.patch) gguf.set("spatial_merge_size", cell_ / settings_.patch);
  gguf.make_pairs_adjacent(settings_.head_width());
  gguf.put("v.token_embd.img_break", {{line_break_->columns}, line_break_});
}

Value PixtralPattern::forward(Graph& graph, Pieces pieces) const {
  const Grids grids = patches_.grids(pieces);
  return projector_(merge_patches(tower_(pre_norm_(patches_(graph, pieces)), grids), grids));
}

void PixtralPattern::lay_out(const Recipe& /*recipe*/, Layout& layout) const {
  const Size grid = layout.pieces()[0].grid;
  for (int line = 0; line < grid.height; ++line) {
    if (line > 0) layout.add_separator();
    layout.add_cells(0, {0, line}, grid.width);
  }
  layout.add_text("[IMG_END]");
}

}  // namespace percepta::families
