// SigLIP 2's NaFlex towers (Tschannen et al., 2025): the picture keeps its shape, and fills a
// budget of patches. Pooled: as SigLIP.
#include <cmath>

#include "families/parts/plain_vit.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::siglip2_naflex {
namespace {

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings defaults = siglip_defaults();
  defaults.image_size = kAnySize;
  defaults.patch_is_linear = true;
  defaults.resampling = nn::Resampling::kLinearAntialiased;
  return read_vit(source, defaults);
}

class Siglip2Naflex : public VisionFamily {
 public:
  explicit Siglip2Naflex(const Source& source)
      : tower_(source.weights / "vision_model", read_settings(source)),
        filter_(read_filter(source, Filter::kBilinear)),
        most_patches_(source.processor().count("max_num_patches", 256)) {
    require_integer(source.processor(), "patch_size", tower_.settings.patch);
  }

  Traits traits() const override {
    return {.width = tower_.settings.width, .limits = {.most = true}};
  }

  /// The reference's bisection, step by step, since its last digits decide some sizes.
  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    const Size picture = recipe.picture();
    const int patch = tower_.settings.patch;
    const auto patches = [&](int side, double scale) { return std::ceil(side * scale / patch); };
    double low = 1e-5 / 10;
    for (double high = 100; high - low >= 1e-5;) {
      const double scale = (low + high) / 2;
      const double count = patches(picture.width, scale) * patches(picture.height, scale);
      (count <= limits.most.value_or(most_patches_) ? low : high) = scale;
    }
    const auto scaled = [&](int side) {
      return static_cast<int>(std::min(patches(side, low) * patch, 1e9));
    };
    recipe.add(
        recipe.resize(recipe.original(), {scaled(picture.width), scaled(picture.height)}, filter_));
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {piece.size / tower_.settings.patch};
  }
  Value forward(Graph& graph, Pieces pieces) const override { return tower_(graph, pieces); }
  video::Rule bind_video(const Source& /*source*/) const override { return video::plain(*this); }

  std::optional<Pooling> bind_pooling(const Source& source) const override {
    return pool_by_probe(source, tower_);
  }

 private:
  nn::Vit tower_;
  Filter filter_;
  int most_patches_;
};

}  // namespace

extern const Entry kEntry = entry<Siglip2Naflex>("siglip2-naflex", [](const Source& source) {
  return source.is_checkpoint("siglip2") || source.is_checkpoint("siglip2_vision_model");
});

}  // namespace percepta::families::siglip2_naflex
