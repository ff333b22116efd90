// Muse Glimmer, earlier called Onyx (Meta, 2026): a windowed ViT with learned and rotary positions,
// 2 x 2 patches merged, and three layers. Muse Spark has the same tower.
#include <bit>
#include <cmath>

#include "base/numbers.h"
#include "families/parts/qwen_vl.h"

namespace percepta::families::onyx {
namespace {

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{
      .width = 1536,
      .heads = 16,
      .depth = 50,
      .epsilon = 1e-5F,
      .head_order = source.is_gguf() ? nn::pairs_adjacent : nn::pairs_apart};
  require_integer(source.tower, source.key({"onyx.patch_temporal", "patch_temporal"}), 2);
  return read_vit(source, {blocks, kAnySize, 14, kHalfStatistics, Bias::kIfPresent});
}

/// Later files have the two frames' kernels already added.
nn::PatchEmbedding bind_patches(const Source& source, const nn::Binder& layer,
                                const nn::VitSettings& settings) {
  if (source.is_projector("muse-glimmer")) return nn::bind_patches(layer, settings);
  const int64_t values = Size::square(settings.patch).area() * kRgb;
  const Weight both = (layer / "weight").matrix(settings.width, 2 * values);
  const auto frame = [&](int64_t index) {
    return nn::with_columns(both, values, [=](int64_t c) { return index * values + c; });
  };
  return {nn::Linear(nn::combined(frame(0), frame(1), std::plus())).for_channels_last(kRgb),
          settings.patch, settings.normalization};
}

std::vector<int> read_full_attention(const Settings& tower, int depth) {
  const int period = tower.count("onyx.sparse_attention_factor", 4);
  std::vector<int> blocks;
  for (int index = 0; index < depth; ++index) {
    const bool usually = (index + 1) % period == 0 || index + 1 == depth;
    const std::string key = fmt::format("layer_types.{}", index);
    if (tower.has(key) ? tower.text(key) == "full_attention" : usually) blocks.push_back(index);
  }
  return blocks;
}

/// The reference takes the first best of a Python set of (height, width), so the place that CPython
/// gives each in a table of eight settles ties, which every square picture has.
std::array<std::optional<Size>, 8> as_python_set(const std::array<Size, 4>& grids) {
  std::array<std::optional<Size>, 8> table;
  for (const Size grid : grids) {
    uint64_t hash = 2870177450012600261U;
    for (const uint64_t side : {grid.height, grid.width})
      hash = std::rotl(hash + side * 14029467366897019727U, 31) * 11400714785074694791U;
    hash += 2U ^ 2870177450012600261U ^ 3527539U;
    size_t place = hash % table.size();
    while (table[place] && table[place] != grid)
      place = (5 * place + 1 + (hash >>= 5U)) % table.size();
    table[place] = grid;
  }
  return table;
}

class Onyx : public VisionFamily {
 public:
  explicit Onyx(const Source& source)
      : settings_(read_settings(source)),
        cells_(source, settings_, Filter::kLanczos,
               source.key({"spatial_merge_size", "merge_size"})),
        most_cells_(source.processor().count("max_image_tokens", 4096)) {
    source.tower.ignore("transposed_positions");  // Converted files may have it, and it is implied.
    const int width = settings_.width;
    const nn::Binder tower = source.weights / Name{"v", "vision_tower"};
    const nn::BlockNames names{.norm1 = "norm1",
                               .q = "attn.q_proj",
                               .k = "attn.k_proj",
                               .v = "attn.v_proj",
                               .out = "attn.proj",
                               .norm2 = "norm2",
                               .up = "mlp.fc1",
                               .down = "mlp.fc2"};
    patches_ = bind_patches(source, tower / Name{"patch_embd", "patch_embedder.patch_embedding"},
                            settings_);
    positions_ = {
        tower / Name{"position_embd", "patch_embedder.position_embedding_table"} / "weight", width};
    for (const char* key : {"pos_emb_height", "pos_emb_width"}) {
      if (positions_.grid.area() > 1) require_integer(source.tower, key, positions_.grid.width);
    }
    pre_norm_ = {tower / Name{"pre_ln", "ln_pre"}, width, settings_.epsilon};
    tower_ = {{tower / Name{"blk", "layers"}, settings_, names},
              {.base = read_rotary(source, settings_).base, .column_first = true, .origin = 1},
              positions_.grid.width,
              read_full_attention(source.tower, settings_.depth)};
    post_norm_ = {tower / Name{"post_ln", "ln_post"}, width, settings_.epsilon};
    adapter_ =
        nn::Mlp::plain(source.weights / Name{"mm.0", "vision_adapter.fc1"},
                       source.weights / Name{"mm.1", "vision_adapter.fc2"}, cells_.merged_width,
                       read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
                       Bias::kIfPresent);
    adapter_.up = adapter_.up.for_channels_last(width);
    projection_ = {source.weights / Name{"mm.2", "vision_projection"}, adapter_.outputs(),
                   Bias::kIfPresent};
    last_norm_ =
        nn::Norm({NormKind::kRms,
                  static_cast<float>(source.settings.real("text_config.rms_norm_eps", 1e-5))});
  }

  Traits traits() const override {
    return {.width = projection_.outputs(),
            .placeholder = "<|patch|>",
            .markers = {"<|image_start|>", "<|image_end|>"},
            .limits = {.most = true}};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    cells_.stretch(recipe, size_for(recipe.picture(), limits.most.value_or(most_cells_)));
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    // As in training, the table is stretched to a grid's transpose, and read in that one's order.
    Grids tables = grids;
    for (Size& table : tables) std::swap(table.width, table.height);
    Value x =
        patches_(graph, pieces) + nn::resample(graph.constant(positions_.table), positions_.grid,
                                               tables, nn::Resampling::kLinearFading);
    x = nn::merge(post_norm_(tower_(pre_norm_(x), grids)), grids, cells_.merge);
    return last_norm_(projection_(activate(adapter_(x), adapter_.activation)));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("muse-glimmer", settings_, positions_.grid.width * cells_.side);
    gguf.set("spatial_merge_size", cells_.merge);
    gguf.put_patches(patches_);
    gguf.reorder_heads(settings_, nn::pairs_adjacent);
  }

 private:
  /// Of the whole grids next to the ideal one, that whose shape is closest to the picture's.
  Size size_for(Size picture, int most_cells) const {
    double down = static_cast<double>(picture.height) / cells_.side;
    double across = static_cast<double>(picture.width) / cells_.side;
    if (const double ratio = across / down; down * across > most_cells) {
      down = std::pow(most_cells / ratio, 0.5);
      across = down * ratio;
    }
    const Size low{static_cast<int>(across), static_cast<int>(down)};
    const Size high{static_cast<int>(std::ceil(across)), static_cast<int>(std::ceil(down))};
    const auto error = [&](Size grid) {
      return std::abs(static_cast<double>(grid.height) / grid.width -
                      static_cast<double>(picture.height) / picture.width);
    };
    std::optional<Size> best;
    for (const std::optional<Size> grid :
         as_python_set({low, Size{high.width, low.height}, Size{low.width, high.height}, high})) {
      if (grid && grid->area() >= 1 && grid->area() <= most_cells &&
          (!best || error(*grid) < error(*best)))
        best = grid;
    }
    return best.value_or(
               Size{std::max(round_half_even(across), 1), std::max(round_half_even(down), 1)}) *
           cells_.side;
  }

  nn::VitSettings settings_;
  Cells cells_;
  int most_cells_;
  nn::PatchEmbedding patches_;
  nn::PositionTable positions_;
  nn::Norm pre_norm_;
  nn::RotaryTower tower_;
  nn::Norm post_norm_;
  nn::Mlp adapter_;
  nn::Linear projection_;
  nn::Norm last_norm_;
};

}  // namespace

extern const Entry kEntry =
    entry<Onyx>("onyx",
                [](const Source& source) {
                  return source.is_projector("onyx") || source.is_projector("muse-glimmer") ||
                         source.is_checkpoint("muse_glimmer") ||
                         (source.is_checkpoint("muse_spark") && source.is_declared());
                },
                {.most_rows = 4096});

}  // namespace percepta::families::onyx
