// Yi-VL (01.AI, 2024): LLaVA with a norm after each layer of the projector.
#include "families/parts/llava_tower.h"

namespace percepta::families::yi_vl {
namespace {

class YiVl : public VisionFamily {
 public:
  explicit YiVl(const Source& source)
      : tower_(source),
        framing_(read_llava_framing(source, tower_)),
        first_(source.weights / "mm.0", tower_.width()),
        first_norm_(source.weights / "mm.1", first_.outputs(), nn::kTorchEpsilon),
        second_(source.weights / "mm.3", first_.outputs()),
        second_norm_(source.weights / "mm.4", second_.outputs(), nn::kTorchEpsilon) {}

  Traits traits() const override { return {second_.outputs(), "<image_placeholder>"}; }
  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override { framing_(recipe); }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.grid()}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    return second_norm_(
        second_(activate(first_norm_(first_(tower_(graph, pieces))), Activation::kGelu)));
  }

 private:
  LlavaTower tower_;
  Framing framing_;
  nn::Linear first_;
  nn::Norm first_norm_;
  nn::Linear second_;
  nn::Norm second_norm_;
};

}  // namespace

extern const Entry kEntry = entry<YiVl>("yi-vl", [](const Source& source) {
  return source.is_projector("mlp") && (source.weights / "mm.3").has_weight();
});

}  // namespace percepta::families::yi_vl
