#pragma once

#include "families/common/processor.h"

namespace percepta::families {

/// The CLIP or SigLIP tower of LLaVA and its kin, whose features are chosen hidden states.
class LlavaTower {
 public:
  explicit LlavaTower(const Source& source);

  static bool is_clip(const Source& source);
  static bool is_siglip(const Source& source);

  const nn::VitSettings& settings() const { return tower_.settings; }
  int64_t width() const { return tower_.settings.width * std::ssize(states_); }
  Grids grids(Pieces pieces) const { return tower_.patches.grids(pieces); }
  /// The states side by side, for the patches alone.
  Value operator()(Graph& graph, Pieces pieces) const;
  void describe(Export& gguf) const;

 private:
  LlavaTower(const Source& source, const nn::VitSettings& settings);

  std::vector<int> states_;  ///< State n is the output of n blocks.
  nn::Vit tower_;
};

/// One view of the picture through a LlavaTower.
class SingleView : public VisionFamily {
 public:
  void cut(Recipe& recipe) const override { framing_(recipe); }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.settings().grid()}; }

 protected:
  explicit SingleView(const Source& source);

  const LlavaTower& tower() const { return tower_; }
  void describe_view(Export& gguf) const {
    tower_.describe(gguf);
    gguf.set("image_aspect_ratio", framing_.square ? "pad" : "square");
  }

 private:
  LlavaTower tower_;
  Framing framing_;
};

/// The two layers that LLaVA and LLaVA-NeXT share.
nn::Mlp bind_llava_projector(const Source& source, int64_t inputs);

}  // namespace percepta::families
