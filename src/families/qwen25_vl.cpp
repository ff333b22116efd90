// Qwen2.5-VL (Bai et al., 2025): Qwen2-VL with RMS norms, gated MLPs, and windows in all blocks
// but a few. Qwen2.5-Omni has the same tower.
#include "families/common/qwen_vl.h"

namespace percepta::families {
namespace {

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{.width = 3584,
                                       .heads = 16,
                                       .depth = 32,
                                       .activation = Activation::kSilu,
                                       .norm = NormKind::kRms,
                                       .gated = true};
  return read_vit(source, {blocks, kAnySize, 14, kClipStatistics, Bias::kIfPresent}, qwen_keys());
}

class Qwen25Vl : public Qwen2Pattern {
 public:
  explicit Qwen25Vl(const Source& source)
      : Qwen2Pattern(source, read_settings(source), qwen_block_names()) {
    const Settings& tower = source.tower;
    const int cells = tower.integer("window_size", cell(), 4096, 112) / cell();
    use_windows(cells * merge(),
                tower.has("fullatt_block_indexes")
                    ? tower.integers("fullatt_block_indexes", 0, Settings::kMaxCount)
                    : nn::every_nth_block(settings().depth, tower.count("n_wa_pattern", 8)));
  }

  void describe(Export& gguf) const override { describe_as("qwen2.5vl_merger", gguf); }
};

}  // namespace

extern const Entry kQwen25Vl = entry<Qwen25Vl>("qwen2.5-vl", [](const Source& source) {
  return source.is_projector("qwen2.5vl_merger") || source.is_projector("qwen2.5o") ||
         source.is_checkpoint("qwen2_5_vl");
});

}  // namespace percepta::families
