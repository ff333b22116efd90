#pragma once

#include "families/parts/qwen_vl.h"

namespace percepta::families {

/// The tower and the gated projector of GLM-4.1V and later.
class GlmTower {
 public:
  /// The later form, of GLM-OCR and GLM-5V, has no learned positions, and norms its queries and
  /// keys.
  enum class Form { kFirst, kLater };

  /// `limit` is that of every gated MLP.
  GlmTower(const Source& source, Form form, float limit = 0);

  const Cells& cells() const { return cells_; }
  Traits traits() const;
  Value operator()(Graph& graph, Pieces pieces) const;
  void export_to(Export& gguf, std::string_view projector) const;

 private:
  nn::VitSettings settings_;
  Cells cells_;
  nn::TwoFramePatches patches_;
  nn::Norm patch_norm_;
  nn::PositionTable positions_;
  nn::RotaryTower tower_;
  nn::Norm post_norm_;
  nn::Linear merger_;
  nn::GluProjector projector_;
};

}  // namespace percepta::families
