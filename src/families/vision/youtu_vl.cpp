// Youtu-VL (Tencent, 2026): SigLIP 2's blocks with rotary positions and windows, and Qwen2.5-VL's
// merger.
#include <cmath>

#include "families/parts/qwen_vl.h"

namespace percepta::families::youtu_vl {
namespace {

constexpr int kMostCells = 9216;

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings defaults = siglip_defaults();
  defaults.image_size = kAnySize;
  defaults.patch_is_linear = true;
  return read_vit(source, defaults);
}

class YoutuVl : public VisionFamily {
 public:
  explicit YoutuVl(const Source& source)
      : settings_(read_settings(source)),
        cells_(source, settings_, Filter::kBilinear),
        patches_(nn::bind_patches(source.weights / "v.patch_embd", settings_)),
        tower_{{source.weights / "v.blk", settings_, {}},
               read_rotary(source, settings_),
               source.tower.integer("window_size", cells_.side, 4096, 256) / cells_.side *
                   cells_.merge,
               source.tower.integers("wa_layer_indexes", 0,
                                     Settings::kMaxCount)},  // Despite its name.
        post_norm_(source.weights / "v.post_ln", settings_.width, settings_.epsilon),
        merger_{
            nn::rms_norm(source.weights / "mm.input_norm", settings_.width, 1e-6F),
            nn::Mlp::plain(source.weights / "mm.0", source.weights / "mm.2", cells_.merged_width),
            cells_.merge} {}

  Traits traits() const override {
    return {.width = merger_.mlp.outputs(),
            .placeholder = "<|image_pad|>",
            .markers = kQwenMarkers,
            .limits = {.most = true}};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    recipe.resize_like(media::ResizeLibrary::kTorchvision);
    cells_.stretch(recipe, size_for(recipe.picture(), limits.most.value_or(kMostCells)));
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    return merger_(post_norm_(tower_(patches_(graph, pieces), grids)), grids);
  }

 private:
  Size size_for(Size picture, int most_cells) const {
    double scale = 1;
    while (true) {
      const auto cells = [&](int side) {
        return std::max(1, static_cast<int>(std::ceil(side * scale / cells_.side)));
      };
      const Size grid{cells(picture.width), cells(picture.height)};
      if (grid.area() <= most_cells) return grid * cells_.side;
      scale -= 0.02;
    }
  }

  nn::VitSettings settings_;
  Cells cells_;
  nn::PatchEmbedding patches_;
  nn::RotaryTower tower_;
  nn::Norm post_norm_;
  QwenMerger merger_;
};

}  // namespace

extern const Entry kEntry =
    entry<YoutuVl>("youtu-vl", [](const Source& source) { return source.is_projector("youtuvl"); });

}  // namespace percepta::families::youtu_vl
