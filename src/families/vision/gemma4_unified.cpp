// Gemma 4 12B (Google, 2026): no tower. A linear between norms makes a row of each 48 x 48 pixels.
#include "families/parts/gemma4.h"

namespace percepta::families::gemma4_unified {
namespace {

nn::VitSettings read_settings(const Source& source) {
  const Settings& tower = source.tower;
  nn::VitSettings settings;
  settings.width = tower.count(source.key({"embedding_length", "mm_embed_dim"}), 3840);
  settings.epsilon = static_cast<float>(
      tower.real(source.key({"attention.layer_norm_epsilon", "rms_norm_eps"}), gemma4::kEpsilon));
  settings.patch = tower.integer("patch_size", 1, 64, 16);
  settings.normalization = read_normalization(source, {});
  require_integer(tower, "block_count", 0);
  // The format demands these.
  for (const char* key : {"attention.head_count", "image_size"}) tower.ignore(key);
  source.settings.ignore("clip.use_gelu");
  return settings;
}

class Gemma4Unified : public VisionFamily {
 public:
  explicit Gemma4Unified(const Source& source)
      : settings_(read_settings(source)),
        budget_(source, settings_.patch),
        embedder_(source, settings_.width, settings_.epsilon) {
    using enum gemma4::AxisPositions::Order;
    const int64_t width = settings_.width;
    const int64_t values = Size::square(budget_.side).area() * kRgb;
    const nn::Binder tower = source.weights / Name{"v", "vision_embedder"};
    pixel_norm_ = {tower / Name{"patch_norm.1", "patch_ln1"}, values, nn::kTorchEpsilon};
    cells_ = {{tower / Name{"patch_embd", "patch_dense"}, width, values},
              budget_.side,
              settings_.normalization};
    if (source.is_gguf()) {
      graph::Norm& norm = pixel_norm_.op.value();
      for (Weight* weight : {&norm.gain, &norm.bias, &cells_.projection.affine.weight})
        *weight = nn::channels_last(*weight, kRgb);
    }
    cell_norm_ = {tower / Name{"patch_norm.2", "patch_ln2"}, width, nn::kTorchEpsilon};
    positions_ = {tower / Name{"position_embd.weight", "pos_embedding"}, width,
                  source.is_gguf() ? kAxisFirst : kPositionFirst};
    last_norm_ = {tower / Name{"patch_norm.3", "pos_norm"}, width, nn::kTorchEpsilon};
  }

  Traits traits() const override {
    return gemma4::picture_traits(embedder_.outputs(), true, budget_);
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    budget_(recipe, limits, positions_.longest_side());
  }

  PieceRows rows_of(const Piece& piece) const override { return {piece.size / budget_.side}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = cells_.grids(pieces);
    const Value pixels = graph.patches({nn::sizes_of(pieces), cells_.side, cells_.normalization});
    const Value x = cell_norm_(cells_.project(pixel_norm_(pixels)));
    return embedder_(last_norm_(x + positions_(graph, grids)));
  }

  video::Rule bind_video(const Source& source) const override {
    return video::gemma(source, budget_, positions_.longest_side());
  }

  void export_to(Export& gguf) const override {
    gguf.begin("gemma4uv", settings_, 224);
    gguf.set("projector.scale_factor", budget_.patches);
    const int64_t area = Size::square(cells_.side).area();
    const auto channels_first = [=](int64_t i) { return i % area * kRgb + i / area; };
    for (const char* name : {"v.patch_norm.1.weight", "v.patch_norm.1.bias"})
      gguf.at(name).values = nn::with_rows(gguf.at(name).values, channels_first);
    Weight& matrix = gguf.at("v.patch_embd.weight").values;
    matrix = nn::with_columns(matrix, area * kRgb, channels_first);
    const Weight& table = positions_.whole();
    gguf.put("v.position_embd.weight", {{2, table->rows / 2, table->columns}, table});
  }

 private:
  nn::VitSettings settings_;
  gemma4::CellBudget budget_;
  gemma4::Embedder embedder_;
  nn::Norm pixel_norm_;
  nn::PatchEmbedding cells_;
  nn::Norm cell_norm_;
  gemma4::AxisPositions positions_;
  nn::Norm last_norm_;
};

}  // namespace

extern const Entry kEntry = entry<Gemma4Unified>(
    "gemma4-unified",
    [](const Source& source) { return source.declares("gemma4uv", "gemma4_unified"); },
    gemma4::kPicturesInLlamaCpp);

}  // namespace percepta::families::gemma4_unified
