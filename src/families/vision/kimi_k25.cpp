// Kimi K2.5 (Moonshot AI, 2026): MoonViT, which has learned and rotary positions, over the picture
// at its own size, padded to whole cells.
#include <cmath>

#include "base/numbers.h"
#include "base/text.h"
#include "families/parts/qwen_vl.h"

namespace percepta::families::kimi_k25 {
namespace {

/// A checkpoint's pairs are adjacent, and turn with the column and the line alternately.
int64_t axes_alternating(int64_t i, int64_t head_width) {
  const int64_t quarter = head_width / 4;
  return i % quarter * 4 + i / quarter % 2 * 2 + i / (2 * quarter);
}

/// The authors' own files have keys of their own, where transformers saves the usual ones.
Source with_authors_processor(const Source& source) {
  const Settings processor = source.processor();
  return processor.has("media_proc_cfg")
             ? source.with_processor(processor.section("media_proc_cfg"))
             : source;
}

/// GLM-5.2-Vision has this tower and projector type, but its own markers and sizes. Its name tells,
/// and so does the width of its language model, which in Kimi's is 7168.
void refuse_glm(const Source& source) {
  constexpr int kWidthOfGlm = 6144;
  const nn::Binder last_layer = source.weights / "mm.2.weight";
  if (lower_case(source.settings.text("general.name", "")).find("glm") != std::string::npos ||
      (source.is_gguf() && last_layer.exists() && last_layer.axis(0) == kWidthOfGlm)) {
    fail(Fault::kModel,
         "{}: GLM-5.2-Vision is not supported, though it has Kimi K2.5's projector type; "
         "use llama.cpp's libmtmd",
         source.model.name());
  }
}

nn::Vit bind_tower(const Source& source) {
  refuse_glm(source);
  TowerKeys keys;
  if (source.tower.has("vt_hidden_size"))
    keys = {"vt_hidden_size", "vt_num_attention_heads", "vt_num_hidden_layers"};
  nn::VitSettings settings = read_vit(
      source,
      {{1152, 16, 27, nn::kTorchEpsilon, Activation::kGeluTanh}, kAnySize, 14, kHalfStatistics},
      keys);
  settings.resampling = nn::Resampling::kCubic;
  settings.rotary = {.base = read_rotary(source, settings).base, .column_first = true};
  settings.head_order = source.is_gguf() ? nn::pairs_adjacent : axes_alternating;
  const nn::Binder tower = source.weights / Name{"v", "vision_tower"};
  const char* const as_saved_again = "encoder.patch_embed.proj";  // By transformers.
  return {tower,
          settings,
          {.patches = (tower / as_saved_again).has_weight() ? as_saved_again : "patch_embed.proj",
           .positions = "patch_embed.pos_emb.weight",
           .layers = "encoder.blocks",
           .post_norm = "encoder.final_layernorm",
           .block = {.norm1 = "norm0",
                     .qkv = "wqkv",
                     .out = "wo",
                     .norm2 = "norm1",
                     .up = "mlp.fc0",
                     .down = "mlp.fc1"}}};
}

class KimiK25 : public VisionFamily {
 public:
  explicit KimiK25(const Source& source)
      : tower_(bind_tower(with_authors_processor(source))),
        cells_(with_authors_processor(source), tower_.settings, Filter::kBicubic,
               source.key({"projector.scale_factor", "merge_kernel_size.0"})) {
    require_integer(source.tower, "merge_kernel_size.1", cells_.merge);
    const Settings processor = with_authors_processor(source).processor();
    require_absent(processor, "fixed_output_tokens");
    longest_ = tower_.settings.patch *
               processor.count("patch_limit_on_one_side", processor.count("size.max_height", 512));
    const auto area = static_cast<int>(Size::square(tower_.settings.patch).area());
    const int most = std::numeric_limits<int>::max() / area;
    most_patches_ = processor.integer("in_patch_limit", 1, most,
                                      processor.integer("max_patches", 1, most, 16384));
    most_patches_ =
        source.tower.integer("image_max_pixels", area, most * area, most_patches_ * area) / area;
    source.tower.ignore("image_min_pixels");  // Pictures are never enlarged.

    const nn::Binder projector = source.weights / Name{"mm", "mm_projector"};
    const double epsilon = source.tower.real(
        "projector_ln_eps", source.settings.real("projection_layer_norm_eps", nn::kTorchEpsilon));
    merger_ = {{projector / Name{"input_norm", "pre_norm"}, tower_.settings.width,
                static_cast<float>(epsilon)},
               nn::Mlp::plain(projector / Name{"1", "proj.0"}, projector / Name{"2", "proj.2"},
                              cells_.merged_width),
               cells_.merge};
  }

  Traits traits() const override {
    return {.width = merger_.mlp.outputs(),
            .placeholder = "<|media_pad|>",
            .markers = {"<|media_begin|>image<|media_content|>", "<|media_end|>"},
            .limits = {.most = true}};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    const Size picture = recipe.picture();
    const Size patches = picture / tower_.settings.patch;
    const double most = limits.most
                            ? static_cast<double>(*limits.most) * cells_.merge * cells_.merge
                            : most_patches_;
    const double longest = longest_;
    double scale = std::min({1.0,
                             std::sqrt(most / (static_cast<double>(std::max(patches.width, 1)) *
                                               std::max(patches.height, 1))),
                             longest / picture.width, longest / picture.height});
    while (true) {
      const auto scaled = [&](int side) { return std::max(static_cast<int>(side * scale), 1); };
      const Size size{scaled(picture.width), scaled(picture.height)};
      const Size grid{ceil_div(size.width, cells_.side), ceil_div(size.height, cells_.side)};
      if (!limits.most || grid.area() <= *limits.most) {
        const Canvas resized = recipe.resize(recipe.original(), size, cells_.filter);
        return recipe.add(recipe.pad(resized, grid * cells_.side, {}, {}));
      }
      scale *= 0.99;  // The reference counts before it pads, and so would go over the user's limit.
    }
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    return merger_(tower_(graph, pieces), tower_.patches.grids(pieces));
  }

  void export_to(Export& gguf) const override {
    const nn::VitSettings& settings = tower_.settings;
    gguf.begin("kimik25", settings, tower_.positions.grid.width * settings.patch);
    gguf.set("projector.scale_factor", cells_.merge);
    gguf.set("image_min_pixels", 8 * settings.patch * settings.patch);
    gguf.set("image_max_pixels", most_patches_ * settings.patch * settings.patch);
    gguf.reorder_heads(settings, nn::pairs_adjacent);
  }

 private:
  nn::Vit tower_;
  Cells cells_;
  int longest_ = 0;
  int most_patches_ = 0;
  QwenMerger merger_;
};

}  // namespace

extern const Entry kEntry = entry<KimiK25>(
    "kimi-k2.5", [](const Source& source) { return source.declares("kimik25", "kimi_k25"); });

}  // namespace percepta::families::kimi_k25
