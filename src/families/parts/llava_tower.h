#pragma once

#include "families/parts/processor.h"

namespace percepta::families {

/// The CLIP or SigLIP tower of LLaVA and its kin, whose features are chosen hidden states.
class LlavaTower {
 public:
  explicit LlavaTower(const Source& source);

  static bool is_clip(const Source& source);
  static bool is_siglip(const Source& source);

  const nn::VitSettings& settings() const { return tower_.settings; }
  int64_t width() const { return tower_.settings.width * std::ssize(states_); }
  Size grid() const { return tower_.settings.grid(); }
  Grids grids(Pieces pieces) const { return tower_.patches.grids(pieces); }
  /// The states side by side, for the patches alone.
  Value operator()(Graph& graph, Pieces pieces) const;
  void export_to(Export& gguf) const;

 private:
  LlavaTower(const Source& source, const nn::VitSettings& settings);

  std::vector<int> states_;  ///< State n is the output of n blocks.
  nn::Vit tower_;
};

/// One view of the picture. The authors pad it to a square; the checkpoints made for transformers
/// mostly crop it.
Framing read_llava_framing(const Source& source, const LlavaTower& tower);

/// The two layers that LLaVA and LLaVA-NeXT share.
nn::Mlp bind_llava_projector(const Source& source, int64_t inputs);

}  // namespace percepta::families
