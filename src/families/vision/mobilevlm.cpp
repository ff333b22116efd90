// MobileVLM (Chu et al., 2023): LLaVA's tower and two layers, then two MobileNetV3 blocks, the
// second of which halves the grid.
#include "base/numbers.h"
#include "families/parts/llava_tower.h"
#include "nn/convolution.h"

namespace percepta::families::mobilevlm {
namespace {

class InvertedResidual {
 public:
  InvertedResidual(const nn::Binder& block, int64_t width, int stride)
      : depthwise_(nn::Convolution::depthwise(block / "0.0", width, {3, 3}, stride)),
        depthwise_norm_(block / "0.1", width, nn::kTorchEpsilon),
        squeeze_(block / "1.fc1", width),
        excite_(block / "1.fc2", width, squeeze_.outputs()),
        pointwise_(block / "2.0", width, width, Bias::kIfPresent),
        pointwise_norm_(block / "2.1", width, nn::kTorchEpsilon) {}

  nn::Maps operator()(const nn::Maps& x) const {
    auto [y, sizes] = depthwise_(x);
    y = activate(depthwise_norm_(y), Activation::kHardSwish);
    const Value squeezed =
        activate(squeeze_(nn::average_pool(y, sizes, {1, 1})), Activation::kRelu);
    const Value gate = activate(excite_(squeezed), Activation::kHardSigmoid);
    y = pointwise_norm_(pointwise_(y * nn::enlarge(gate, Grids(sizes.size(), {1, 1}), sizes)));
    return {depthwise_.stride == 1 ? x.values + y : y, sizes};
  }

 private:
  nn::Convolution depthwise_;
  nn::Norm depthwise_norm_;
  nn::Linear squeeze_;
  nn::Linear excite_;
  nn::Linear pointwise_;
  nn::Norm pointwise_norm_;
};

class Mobilevlm : public VisionFamily {
 public:
  explicit Mobilevlm(const Source& source)
      : tower_(source),
        framing_(read_llava_framing(source, tower_)),
        mlp_(nn::Mlp::plain(source.weights / "mm.model.mlp.1", source.weights / "mm.model.mlp.3",
                            tower_.width())),
        keeping_(source.weights / "mm.model.mb_block.1.block", mlp_.outputs(), 1),
        halving_(source.weights / "mm.model.mb_block.2.block", mlp_.outputs(), 2) {}

  Traits traits() const override { return {mlp_.outputs(), "<image>"}; }
  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override { framing_(recipe); }

  PieceRows rows_of(const Piece& /*piece*/) const override {
    return {Size::square(ceil_div(tower_.grid().width, 2))};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    return halving_(keeping_({mlp_(tower_(graph, pieces)), tower_.grids(pieces)})).values;
  }

 private:
  LlavaTower tower_;
  Framing framing_;
  nn::Mlp mlp_;
  InvertedResidual keeping_;
  InvertedResidual halving_;
};

}  // namespace

extern const Entry kEntry =
    entry<Mobilevlm>("mobilevlm", [](const Source& source) { return source.is_projector("ldp"); });

}  // namespace percepta::families::mobilevlm
