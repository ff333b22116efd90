#pragma once

#include "families/parts/processor.h"
#include "families/video/rules.h"

namespace percepta::families {

/// What tells one plain ViT from another.
struct PlainVitParts {
  nn::Vit tower;
  Framing framing;  ///< Unless the image processor says otherwise.
  /// The result may refer to the tower.
  Pooling (*bind_pooling)(const Source& source, const nn::Vit& tower);
};

/// A ViT with no projector. Its rows are its last hidden state.
template <PlainVitParts (*kBind)(const Source&)>
class PlainVit final : public VisionFamily {
 public:
  explicit PlainVit(const Source& source) : parts_(kBind(source)) {
    parts_.framing = read_framing(source, parts_.framing, settings());
  }

  Traits traits() const override {
    return {.width = settings().width, .takes_stored_pixels = parts_.framing.is_immichs};
  }
  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override {
    parts_.framing(recipe);
  }
  PieceRows rows_of(const Piece& piece) const override {
    return {piece.size / settings().patch, settings().class_tokens};
  }
  Value forward(Graph& graph, Pieces pieces) const override { return parts_.tower(graph, pieces); }
  video::Rule bind_video(const Source& /*source*/) const override { return video::plain(*this); }

  std::optional<Pooling> bind_pooling(const Source& source) const override {
    return parts_.bind_pooling(source, parts_.tower);
  }

 private:
  const nn::VitSettings& settings() const { return parts_.tower.settings; }

  PlainVitParts parts_;
};

inline Pooling pool_class_token(const Source& /*source*/, const nn::Vit& tower) {
  return {tower.settings.width,
          [&tower](Value hidden, Pieces pieces) { return tower.class_rows(hidden, pieces); }};
}

/// SigLIP's head: a learned probe attends to every patch. The result refers to `tower`.
Pooling pool_by_probe(const Source& source, const nn::Vit& tower);

/// Of transformers' first ViT, which DINOv2 follows. Version 5 renames some, unless it is asked to
/// save in the original format.
nn::VitNames google_vit_names(const nn::Binder& tower);

/// With layer scales, and positions that stretch to any size.
nn::Vit bind_dinov2_tower(const Source& source, const nn::Binder& tower);

/// A classifier keeps its tower under `prefix`, and a bare model at the top.
inline nn::Binder tower_under(const Source& source, const char* prefix) {
  const nn::Binder inner = source.weights / prefix;
  return (inner / "embeddings.cls_token").exists() ? inner : source.weights;
}

}  // namespace percepta::families
