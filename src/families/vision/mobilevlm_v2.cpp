// MobileVLM V2 (Chu et al., 2024): LLaVA's tower and two layers, averaged down to 12 x 12, with a
// depthwise convolution as the positions.
#include "families/parts/llava_tower.h"
#include "nn/convolution.h"

namespace percepta::families::mobilevlm_v2 {
namespace {

constexpr Size kGrid = Size::square(12);

class MobilevlmV2 : public VisionFamily {
 public:
  explicit MobilevlmV2(const Source& source)
      : tower_(source),
        framing_(read_llava_framing(source, tower_)),
        mlp_(nn::Mlp::plain(source.weights / "mm.model.mlp.0", source.weights / "mm.model.mlp.2",
                            tower_.width())),
        positions_(nn::Convolution::depthwise(source.weights / "mm.model.peg.0", mlp_.outputs(),
                                              {3, 3}, 1, Bias::kRequired)) {}

  Traits traits() const override { return {mlp_.outputs(), "<image>"}; }
  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override { framing_(recipe); }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {kGrid}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value x = nn::average_pool(mlp_(tower_(graph, pieces)), tower_.grids(pieces), kGrid);
    return x + positions_({x, Grids(pieces.size(), kGrid)}).values;
  }

 private:
  LlavaTower tower_;
  Framing framing_;
  nn::Mlp mlp_;
  nn::Convolution positions_;
};

}  // namespace

extern const Entry kEntry = entry<MobilevlmV2>(
    "mobilevlm-v2", [](const Source& source) { return source.is_projector("ldpv2"); });

}  // namespace percepta::families::mobilevlm_v2
