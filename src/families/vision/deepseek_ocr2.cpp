// DeepSeek-OCR 2 (DeepSeek, 2026): DeepSeek-OCR's SAM feeds a small language model, whose learned
// queries read it one after another.
#include "families/parts/deepseek_sam.h"
#include "families/parts/processor.h"
#include "families/parts/token_limits.h"
#include "families/parts/tower_settings.h"
#include "media/sizing.h"

namespace percepta::families::deepseek_ocr2 {
namespace {

constexpr int kOverview = 1024;
constexpr int kTile = 768;

constexpr int queries_for(int side) {
  return static_cast<int>(Size::square(side / DeepseekSam::kCell).area());
}

Source of_reader(const Source& source) {
  return source.is_gguf() ? source : source.with_tower(source.tower.section("encoder_config"));
}

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{.width = 896,
                                       .heads = 14,
                                       .depth = 24,
                                       .activation = Activation::kSilu,
                                       .norm = NormKind::kRms,
                                       .gated = true,
                                       .attention_bias = Bias::kIfPresent,
                                       .mlp_bias = Bias::kIfPresent,
                                       .key_heads = 2};
  source.settings.ignore("clip.use_gelu");  // It is about SAM.
  for (const char* key : {"image_size", "patch_size", "projector.scale_factor"})
    source.tower.ignore(key);
  return {read_transformer(of_reader(source), blocks, {.epsilon = "rms_norm_eps"}), kOverview,
          nn::Sam::kPatch, read_normalization(source, kHalfStatistics)};
}

class DeepseekOcr2 : public VisionFamily {
 public:
  // The authors' checkpoint leaves preprocessing to their code.
  explicit DeepseekOcr2(const Source& source)
      : DeepseekOcr2(source.with_optional_processor(), source.weights) {}

  Traits traits() const override {
    return {.width = projection_.outputs(), .placeholder = "<image>", .limits = budget_.support()};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    const Size picture = recipe.picture();
    const int most = budget_.tiles_under(limits);
    const bool is_tiled = most >= least_tiles_ && std::max(picture.width, picture.height) > kTile;
    if (is_tiled) {
      const Size canvas = media::closest_grid(picture, kTile, least_tiles_, most) * kTile;
      recipe.add_tiles(recipe.resize(recipe.original(), canvas, filter_), Size::square(kTile));
    }
    recipe.add(DeepseekSam::padded(recipe, kOverview, filter_),
               is_tiled ? Role::kOverview : Role::kWhole);
  }

  /// The queries have no place in the picture.
  PieceRows rows_of(const Piece& piece) const override {
    return {{queries_for(piece.size.width), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const auto [features, grids] = sam_(graph, pieces);
    std::vector<int32_t> inputs;
    std::vector<int32_t> outputs;
    std::vector<graph::Segment> segments;
    Grids lengths;
    for (const Piece& piece : pieces) {
      const int count = queries_for(piece.size.width);
      const auto first = static_cast<int32_t>(inputs.size());
      const auto first_query = static_cast<int32_t>(features.rows()) +
                               (piece.size.width == kTile ? queries_for(kOverview) : 0);
      for (int i = 0; i < count; ++i) inputs.push_back(first / 2 + i);
      for (int i = 0; i < count; ++i) {
        inputs.push_back(first_query + i);
        outputs.push_back(first + count + i);
      }
      lengths.push_back({2 * count, 1});
      segments.push_back({{first, count}, {first, count}});
      segments.push_back(
          {{first + count, count}, {first, lengths.back().width}, graph::Band::causal()});
    }
    const int head = settings_.head_width();
    const Value x =
        blocks_(gather(std::array{features, graph.constant(queries_)}, std::move(inputs)),
                {std::make_shared<const std::vector<graph::Segment>>(std::move(segments)),
                 nn::rotations_along(lengths, head, head / 2, rotary_base_)});
    return projection_(last_norm_(gather(x, std::move(outputs))));
  }

  Weight separators() const override { return end_of_view_; }
  void lay_out(const Recipe& /*recipe*/, PromptLayout& layout) const override {
    layout.add_all_pieces();
    layout.add_separator();
  }

  void export_to(Export& gguf) const override {
    gguf.begin("deepseekocr2", settings_);
    gguf.keys().set("clip.use_silu", false);
    gguf.keys().set("clip.use_gelu", true);
    gguf.set("preproc_min_tiles", least_tiles_);
    gguf.set("preproc_max_tiles", budget_.most_tiles);
    gguf.reshape("v.view_seperator", {1, -1});
    sam_.export_to(gguf);
  }

 private:
  DeepseekOcr2(const Source& source, const nn::Binder& weights)
      : settings_(read_settings(source)),
        sam_(source, settings_.width),
        rotary_base_(read_rotary(of_reader(source), settings_, 1e6).base),
        filter_(read_filter(source, Filter::kBicubic)) {
    const Settings processor = source.processor();
    require_flag(processor, "crop_to_patches", true);
    require_integer(processor, "size.height", kOverview);
    require_integer(processor, "tile_size", kTile);
    require_reals(processor, "background_color", {127, 127, 127});
    const auto tiles = [&](const char* in_gguf, const char* in_processor, int usual) {
      return source.tower.integer(in_gguf, 1, 64, processor.integer(in_processor, 1, 64, usual));
    };
    least_tiles_ = tiles("preproc_min_tiles", "min_patches", 2);
    budget_ = {tiles("preproc_max_tiles", "max_patches", 6), queries_for(kTile),
               queries_for(kOverview) + 1};

    const nn::Binder reader = weights / Name{"v", "qwen2_model"};
    const auto queries = [&](int side) {
      const Name name{fmt::format("resample_query_{}", side), fmt::format("query_{}", side)};
      return (reader / name / "weight").matrix(queries_for(side), settings_.width);
    };
    queries_ = nn::stacked({queries(kOverview), queries(kTile)});
    blocks_ = {reader / Name{"blk", "model.model.layers"}, settings_, nn::llama_block_names()};
    last_norm_ = nn::rms_norm(reader / Name{"post_ln", "model.model.norm"}, settings_.width,
                              settings_.epsilon);
    projection_ = {weights / Name{"mm.model.fc", "projector.layers"}, settings_.width};
    end_of_view_ =
        (weights / Name{"v.view_seperator", "view_seperator"}).vector(projection_.outputs());
  }

  nn::VitSettings settings_;
  DeepseekSam sam_;
  double rotary_base_;
  Filter filter_;
  int least_tiles_ = 0;
  TileBudget budget_;
  Weight queries_;  ///< The overview's, and then a tile's.
  nn::Blocks blocks_;
  nn::Norm last_norm_;
  nn::Linear projection_;
  Weight end_of_view_;
};

}  // namespace

extern const Entry kEntry =
    entry<DeepseekOcr2>("deepseek-ocr2",
                        [](const Source& source) {
                          return source.declares("deepseekocr2", "deepseek_ocr2") ||
                                 source.has_architecture("DeepseekOCR2");
                        },
                        {.text_after = "\n"});

}  // namespace percepta::families::deepseek_ocr2
