// MiniCPM-V 4.6 (OpenBMB, 2026): MiniCPM-V's slices and SigLIP tower, with a 2 x 2 merger after an
// early block and another at the end. MiniCPM-OCR has only the second.
#include "families/parts/minicpm_slices.h"
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::minicpm_v46 {
namespace {

constexpr int kMerge = 2;
constexpr int64_t kMerged = int64_t{kMerge} * kMerge;

bool is_ocr(const Source& source) { return source.declares("minicpm_ocr_1_0", "minicpm_ocr"); }

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings settings = read_vit(source, siglip_defaults());
  settings.resampling = nn::Resampling::kLinear;  // Only so that the table may be of any side.
  require_flag(source.settings, "drop_vision_last_layer", false);
  require_integer(source.settings, "merger_times", 1);
  require_reals(source.settings, "merge_kernel_size", {kMerge, kMerge});
  require_reals(source.tower, "window_kernel_size", {kMerge, kMerge});
  return settings;
}

bool merges_early(const Source& source) {
  if (source.is_gguf()) {
    const int factor = source.tower.count("projector.scale_factor", 4);
    if (factor != 2 && factor != 4)
      source.tower.reject("projector.scale_factor", "it must be 2 or 4");
    return factor == 4;
  }
  // The enclosing processor hands its own on to the model.
  constexpr std::string_view kKey = "downsample_mode";
  const Settings settings = source.processor().has(kKey) ? source.processor() : source.settings;
  const std::string mode = settings.text(kKey, is_ocr(source) ? "4x" : "16x");
  if (mode != "4x" && mode != "16x") settings.reject(kKey, R"(it must be "4x" or "16x")");
  return mode == "16x";
}

/// Attention within each cell, which then becomes its mean plus an MLP of all its patches.
class EarlyMerger {
 public:
  EarlyMerger(const nn::Binder& module, const nn::TransformerSettings& settings)
      : norm1_(module / Name{"ln1", "layer_norm1"}, settings.width, settings.epsilon),
        attention_({module, nn::clip_block_names(), {}}, settings),
        norm2_(module / Name{"ds_ln", "pre_norm"}, kMerged * settings.width, settings.epsilon) {
    const nn::Linear up(module / Name{"ds_ffn_up", "linear_1"}, kMerged * settings.width);
    mlp_ = {up,
            Activation::kGeluTanh,
            {module / Name{"ds_ffn_down", "linear_2"}, settings.width, up.outputs()}};
  }

  Value operator()(Value x, const Grids& grids) const {
    const nn::AttentionWindows cells(grids, kMerge);
    x = gather(x, cells.rows);
    x = x + attention_(norm1_(x), {cells.segments});
    const auto count = static_cast<int>(x.rows());
    return nn::average_pool(x, {{count, 1}}, {static_cast<int>(count / kMerged), 1}) +
           mlp_(norm2_(reshape(x, kMerged * x.columns())));
  }

 private:
  nn::Norm norm1_;
  nn::SelfAttention attention_;
  nn::Norm norm2_;
  nn::Mlp mlp_;
};

std::vector<float> starts_of(int patches) {
  std::vector<float> starts(patches);
  for (int i = 0; i < patches; ++i) starts[i] = static_cast<float>(i) / static_cast<float>(patches);
  return starts;
}

class MinicpmV46 : public VisionFamily {
 public:
  explicit MinicpmV46(const Source& source)
      : tower_(source.weights / Name{"v", "vision_tower"}, read_settings(source)),
        filter_(read_filter(source, Filter::kBicubic)),
        projector_(is_ocr(source) ? "minicpm_ocr_1_0" : source.type) {
    const nn::VitSettings& settings = tower_.settings;
    const nn::Binder early = source.weights / Name{"v", "vision_tower"} / "vit_merger";
    const Settings& of_block = source.is_gguf() ? source.tower : source.settings;
    const std::string key = source.key({"wa_layer_indexes.0", "insert_layer_id"});
    early_block_ = of_block.integer(key, 0, Settings::kMaxCount, 6);
    if (merges_early(source)) {
      if (early_block_ >= settings.depth) of_block.reject(key, "the tower has no such block");
      early_merger_.emplace(early, settings);
    } else {
      early.ignore();
    }

    const Settings processor = source.processor();
    require_integer(processor, "patch_size", settings.patch);
    // The other ways size a piece by what it shows, which cannot be planned.
    require_text(processor, "small_image_upsize", "always");
    slicer_ = {source.is_gguf() ? settings.image_size
                                : processor.integer("scale_resolution", 1, 8192, 448),
               settings.patch * (early_merger_ ? kMerge * kMerge : kMerge), true};
    most_slices_ = source.tower.integer("max_slice_nums", 1, 256,
                                        processor.integer("max_slice_nums", 1, 256, 9));
    if (!processor.flag("slice_mode", true)) most_slices_ = 1;
    is_numbered_ = processor.flag("use_image_id", true);

    const nn::Binder merger = source.weights / Name{"mm", "merger.mlp.0"};
    last_norm_ = {merger / Name{"input_norm", "pre_norm"}, kMerged * settings.width, 1e-6F};
    mlp_ = nn::Mlp::plain(merger / Name{"up", "linear_1"}, merger / Name{"down", "linear_2"},
                          kMerged * settings.width);
  }

  Traits traits() const override {
    return {.width = mlp_.outputs(), .placeholder = "<|image_pad|>", .limits = {.most = true}};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    // Under a limit, fewer slices, and then a smaller overview.
    minicpm::Slicer slicer = slicer_;
    for (int most = most_slices_;; --most) {
      const minicpm::Slices slices = slicer(recipe.picture(), most);
      const int64_t rows = (slices.overview / slicer.unit).area() +
                           slices.grid.area() * (slices.slice / slicer.unit).area();
      if (!limits.most || rows <= *limits.most || slicer.side == 1)
        return slices.cut(recipe, filter_);
      if (most <= 1) slicer.side -= std::max(slicer.side / 50, 1);
    }
  }
  PieceRows rows_of(const Piece& piece) const override { return {piece.size / slicer_.unit}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    Grids grids = tower_.patches.grids(pieces);
    nn::Sequence sequence = tower_.sequence(grids);
    Value x = tower_.patches(graph, pieces) +
              minicpm::nearest_positions(graph, tower_.positions, grids, starts_of);
    for (int index = 0; index < tower_.settings.depth; ++index) {
      x = tower_.blocks[index](x, sequence);
      if (!early_merger_ || index != early_block_) continue;
      x = (*early_merger_)(x, grids);
      grids = grids / kMerge;
      sequence = tower_.sequence(grids);
    }
    return mlp_(last_norm_(nn::merge(tower_.post_norm(x), grids, kMerge)));
  }

  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    minicpm::lay_out(recipe, layout, is_numbered_);
  }

  void export_to(Export& gguf) const override {
    gguf.begin(projector_, tower_.settings, slicer_.side);
    gguf.set("projector.scale_factor", slicer_.unit / tower_.settings.patch);
    gguf.set("max_slice_nums", most_slices_);
    gguf.set("wa_layer_indexes", std::vector{early_block_});
  }

 private:
  nn::Vit tower_;
  Filter filter_;
  std::string projector_;
  int early_block_ = 0;
  std::optional<EarlyMerger> early_merger_;
  minicpm::Slicer slicer_;
  int most_slices_ = 0;
  bool is_numbered_ = true;
  nn::Norm last_norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<MinicpmV46>("minicpm-v4.6", [](const Source& source) {
  return source.declares("minicpmv4_6", "minicpmv4_6") || is_ocr(source);
});

}  // namespace percepta::families::minicpm_v46
