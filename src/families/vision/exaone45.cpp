// EXAONE 4.5 (LG AI Research, 2026): Qwen2.5-VL's tower with grouped keys and values.
#include "families/parts/qwen_vl.h"

namespace percepta::families::exaone45 {
namespace {

nn::VitSettings read_settings(const Source& source) {
  nn::VitSettings settings = read_qwen25_settings(source, 8);
  settings.epsilon = 1e-6F;  // A GGUF may have the language model's.
  return settings;
}

class Exaone45 : public VisionFamily {
 public:
  explicit Exaone45(const Source& source)
      : tower_(source, read_settings(source), qwen_block_names()),
        area_rule_(source, tower_.cells.side, {4, 4096}) {
    tower_.read_windows(source.tower);
  }

  Traits traits() const override {
    return {.width = tower_.merger.mlp.outputs(),
            .placeholder = "<|image_pad|>",
            .markers = {"<vision>", "</vision>"},
            .limits = AreaRule::kSupport};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    tower_.cells.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_.cells.rows_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override { return tower_(graph, pieces); }

  void export_to(Export& gguf) const override {
    tower_.export_to(gguf, "exaone4_5");
    area_rule_.export_to(gguf);
  }

 private:
  Qwen2Tower tower_;
  AreaRule area_rule_;
};

}  // namespace

extern const Entry kEntry = entry<Exaone45>(
    "exaone4.5", [](const Source& source) { return source.declares("exaone4_5", "exaone4_5"); });

}  // namespace percepta::families::exaone45
