// HunyuanOCR (Tencent, 2025): a ViT at any size, and a convolutional merger that adds a learned row
// after each line and around the whole.
#include "families/parts/qwen_vl.h"

namespace percepta::families::hunyuan_vl {
namespace {

nn::VitSettings read_settings(const Source& source) {
  require_text(source.tower, "interpolate_mode", "bilinear");
  require_integer(source.tower, "spatial_patch_size", 1);
  require_integer(source.tower, "cat_extra_token", 1);
  return read_vit(source, {{1152, 16, 27, 1e-5F}, kAnySize, 16, kClipStatistics},
                  {.epsilon = "rms_norm_eps"});
}

class HunyuanVl : public VisionFamily {
 public:
  explicit HunyuanVl(const Source& source)
      : settings_(read_settings(source)),
        cells_(source, settings_, Filter::kBicubic),
        area_rule_(source, cells_.side, {256, 4096}) {
    cells_.filter = Filter::kBicubic;  // The authors' code ignores the filter that its file names.
    const int width = settings_.width;
    const nn::Binder tower = source.weights / Name{"v", "vit"};
    patches_ =
        nn::bind_patches(tower / Name{"patch_embd", "embeddings.patch_embedding"}, settings_);
    const int64_t unused = source.is_gguf() ? 0 : 1;
    positions_ = {tower / Name{"position_embd", "embeddings.position_embedding"} / "weight", width,
                  unused};
    positions_.table = nn::rows_of(positions_.table, {unused, positions_.grid.area()});
    blocks_ = {tower / Name{"blk", "layers"}, settings_,
               nn::llama_block_names("mlp.dense_h_to_4h", "mlp.dense_4h_to_h")};

    const auto part = [&](const char* in_gguf, const char* in_checkpoint) {
      return source.weights / Name{"", "vit.perceive"} / Name{in_gguf, in_checkpoint};
    };
    first_norm_ = nn::rms_norm(part("mm.pre_norm", "before_rms"), width, settings_.epsilon);
    const int64_t wide = int64_t{2} * width;
    merger_ = {
        nn::Linear::of_kernel(part("mm.0", "proj.0"), wide, width, Size::square(cells_.merge)),
        Activation::kGelu, nn::Linear::of_kernel(part("mm.2", "proj.2"), 2 * wide, wide, {1, 1})};
    newline_ = part("v.image_newline", "image_newline").vector(2 * wide);
    projection_ = {part("mm.model.fc", "mlp"), 2 * wide};
    begin_ = part("mm.image_begin", "image_begin").vector(projection_.outputs());
    end_ = part("mm.image_end", "image_end").vector(projection_.outputs());
    // Nothing uses it, but llama.cpp looks for it.
    part("v.view_seperator", "image_sep").vector(projection_.outputs());
    last_norm_ =
        nn::rms_norm(part("mm.post_norm", "after_rms"), projection_.outputs(), settings_.epsilon);
  }

  Traits traits() const override {
    return {.width = projection_.outputs(),
            .placeholder = "<｜hy_place▁holder▁no▁102｜>",
            .markers = {"<｜hy_place▁holder▁no▁100｜>", "<｜hy_place▁holder▁no▁101｜>"},
            .positions = Positions::kIndexed,
            .limits = AreaRule::kSupport};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    cells_.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  /// The learned rows pass through layers too, and so are the graph's: the first before the grid,
  /// and the newline and the last after it.
  PieceRows rows_of(const Piece& piece) const override { return {piece.size / cells_.side, 1, 2}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    Value x =
        patches_(graph, pieces) + nn::resample(graph.constant(positions_.table), positions_.grid,
                                               grids, nn::Resampling::kLinearByScaleFactor);
    x = first_norm_(blocks_(x, {nn::each_alone(grids)}));
    x = projection_(merger_(nn::merge(x, grids, cells_.merge)));
    const std::array after{projection_(graph.constant(newline_)), graph.constant(end_)};
    return last_norm_(
        nn::surround(graph.constant(begin_), x, grids / cells_.merge, nn::stack(after)));
  }

  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    const Size grid = layout.pieces()[0].grid;
    const int64_t newline = 1 + grid.area();
    layout.add_text(traits().markers.before);
    layout.add({0, 0, 1});
    for (int line = 0; line < grid.height; ++line) {
      layout.add_cells(0, {0, line}, grid.width);
      layout.add({0, newline, 1});
    }
    layout.add({0, newline + 1, 1});
    layout.add_text(traits().markers.after);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("hunyuanvl", settings_, positions_.grid.width * settings_.patch);
    gguf.set("spatial_merge_size", cells_.merge);
    area_rule_.export_to(gguf);
    gguf.put("v.position_embd.weight",
             {{positions_.grid.area(), settings_.width}, positions_.table});
  }

 private:
  nn::VitSettings settings_;
  Cells cells_;
  AreaRule area_rule_;
  nn::PatchEmbedding patches_;
  nn::PositionTable positions_;
  nn::Blocks blocks_;
  nn::Norm first_norm_;
  nn::Mlp merger_;
  nn::Linear projection_;
  Weight newline_, begin_, end_;
  nn::Norm last_norm_;
};

}  // namespace

extern const Entry kEntry = entry<HunyuanVl>(
    "hunyuan-vl", [](const Source& source) { return source.declares("hunyuanvl", "hunyuan_vl"); });

}  // namespace percepta::families::hunyuan_vl
