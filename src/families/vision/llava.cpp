// LLaVA-1.5 (Liu et al., 2023), BakLLaVA and ShareGPT4V: CLIP's patches through two layers.
#include "families/parts/any_resolution.h"
#include "families/parts/llava_tower.h"

namespace percepta::families::llava {
namespace {

class Llava : public VisionFamily {
 public:
  explicit Llava(const Source& source)
      : tower_(source),
        framing_(read_llava_framing(source, tower_)),
        projector_(bind_llava_projector(source, tower_.width())) {}

  Traits traits() const override { return {projector_.outputs(), "<image>"}; }
  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override { framing_(recipe); }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.grid()}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_(tower_(graph, pieces));
  }
  void export_to(Export& gguf) const override {
    tower_.export_to(gguf);
    gguf.set("image_aspect_ratio", framing_.square ? "pad" : "square");
  }

 private:
  LlavaTower tower_;
  Framing framing_;
  nn::Mlp projector_;
};

}  // namespace

extern const Entry kEntry = entry<Llava>("llava", [](const Source& source) {
  if (source.is_checkpoint("llava"))
    return LlavaTower::is_clip(source) || LlavaTower::is_siglip(source);
  return source.is_projector("mlp") && !AnyResolution::is_used(source) &&
         !(source.weights / "mm.3").has_weight();
});

}  // namespace percepta::families::llava
