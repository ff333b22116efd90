// LLaVA-1.5 (Liu et al., 2023), BakLLaVA and ShareGPT4V: CLIP's patches through two layers.
#include "families/common/any_resolution.h"

namespace percepta::families {
namespace {

class Llava : public SingleView {
 public:
  explicit Llava(const Source& source)
      : SingleView(source), projector_(bind_llava_projector(source, tower().width())) {}

  Traits traits() const override { return {projector_.outputs(), "<image>"}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_(tower()(graph, pieces));
  }
  void describe(Export& gguf) const override { describe_view(gguf); }

 private:
  nn::Mlp projector_;
};

}  // namespace

extern const Entry kLlava = entry<Llava>("llava", [](const Source& source) {
  if (source.is_checkpoint("llava"))
    return LlavaTower::is_clip(source) || LlavaTower::is_siglip(source);
  return source.is_projector("mlp") && !AnyResolution::matches(source) &&
         !(source.weights / "mm.3").has_weight();
});

}  // namespace percepta::families
