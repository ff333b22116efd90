// LLaVA-1.5 (Liu et al., 2023), BakLLaVA and ShareGPT4V: CLIP's patches through two layers.
#include "families/common/any_resolution.h"

namespace percepta::families {
namespace {

/// The authors pad the picture to a square; the checkpoints made for transformers mostly crop it.
Framing framing_of(const Source& source, const nn::VitSettings& tower) {
  const bool pads = source.is_gguf() ? source.tower.text("image_aspect_ratio", "pad") == "pad"
                                     : source.model.processor().flag("do_pad", false);
  if (pads) return read_framing(source, Framing::padded(tower), tower);
  return read_framing(source,
                      LlavaTower::is_clip(source)
                          ? Framing::cropped(tower.image_size)
                          : Framing::stretched(tower.image_size, Filter::kBicubic),
                      tower);
}

class Llava : public VisionFamily {
 public:
  explicit Llava(const Source& source)
      : tower_(source),
        projector_(bind_llava_projector(source, tower_.width())),
        framing_(framing_of(source, tower_.settings())) {}

  Traits traits() const override { return {projector_.outputs(), "<image>"}; }
  void cut(Recipe& recipe) const override { framing_(recipe); }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.settings().grid()}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_(tower_(graph, pieces));
  }

 private:
  LlavaTower tower_;
  nn::Mlp projector_;
  Framing framing_;
};

}  // namespace

extern const Entry kLlava = entry<Llava>("llava", [](const Source& source) {
  if (source.is_checkpoint("llava"))
    return LlavaTower::is_clip(source) || LlavaTower::is_siglip(source);
  return source.is_projector("mlp") && !AnyResolution::matches(source) &&
         !(source.weights / "mm.3").has_weight();
});

}  // namespace percepta::families
