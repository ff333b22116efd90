// Youtu-VL (Tencent, 2026): SigLIP 2's blocks with rotary positions and windows, and Qwen2.5-VL's
// merger.
#include <cmath>

#include "families/common/qwen_vl.h"

namespace percepta::families {
namespace {

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings defaults = siglip_defaults();
  defaults.image_size = kAnySize;
  defaults.patch_is_linear = true;
  return read_vit(source, defaults);
}

class YoutuVl : public MergedPatches {
 public:
  explicit YoutuVl(const Source& source)
      : MergedPatches(source, read_settings(source), Filter::kBilinear, kQwenMarkers),
        most_cells_(source.choices.max_tokens.take().value_or(9216)),
        patches_(nn::bind_patches(source.weights / "v.patch_embd", settings())),
        tower_{{source.weights / "v.blk", settings(), {}},
               read_rotary(source, settings()),
               source.tower.integer("window_size", cell(), 4096, 256) / cell() * merge(),
               source.tower.integers("wa_layer_indexes", 0,
                                     Settings::kMaxCount)},  // Despite its name.
        post_norm_(source.weights / "v.post_ln", settings().width, settings().epsilon),
        merger_{nn::rms_norm(source.weights / "mm.input_norm", settings().width, 1e-6F),
                nn::Mlp::plain(source.weights / "mm.0", source.weights / "mm.2", merged_width()),
                merge()} {}

  Traits traits() const override { return {merger_.mlp.outputs(), "<|image_pad|>"}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    return merger_(post_norm_(tower_(patches_(graph, pieces), grids)), grids);
  }

 private:
  Size size_for(Size picture) const override {
    double scale = 1;
    while (true) {
      const auto cells = [&](int side) {
        return std::max(1, static_cast<int>(std::ceil(side * scale / cell())));
      };
      const Size grid{cells(picture.width), cells(picture.height)};
      if (grid.area() <= most_cells_) return grid * cell();
      scale -= 0.02;
    }
  }

  int most_cells_;
  nn::PatchEmbedding patches_;
  nn::RotaryTower tower_;
  nn::Norm post_norm_;
  QwenMerger merger_;
};

}  // namespace

extern const Entry kYoutuVl =
    entry<YoutuVl>("youtu-vl", [](const Source& source) { return source.is_projector("youtuvl"); });

}  // namespace percepta::families
