#pragma once

#include "families/common/processor.h"

namespace percepta::families {

/// A tower with no projector. Its rows are its last hidden state or, pooled, one vector.
class PlainTower : public VisionFamily {
 public:
  Traits traits() const override {
    return {.width = pools_ ? pooled_width() : tower_.settings.width};
  }
  void cut(Recipe& recipe) const override { framing_(recipe); }

  PieceRows rows_of(const Piece& piece) const override {
    if (pools_) return {.before = 1};
    return {piece.size / tower_.settings.patch, tower_.settings.class_tokens};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value hidden = tower_(graph, pieces);
    return pools_ ? pool(hidden, pieces) : hidden;
  }

 protected:
  PlainTower(const Source& source, nn::Vit tower, const Framing& framing)
      : tower_(std::move(tower)),
        framing_(read_framing(source, framing, tower_.settings)),
        pools_(source.pools()) {}

  virtual Value pool(Value hidden, Pieces pieces) const {
    return tower_.class_rows(hidden, pieces);
  }
  virtual int64_t pooled_width() const { return tower_.settings.width; }

  const nn::Vit& tower() const { return tower_; }

 private:
  nn::Vit tower_;
  Framing framing_;
  bool pools_;
};

/// Of transformers' first ViT, which DINOv2 follows.
inline nn::VitNames google_vit_names() {
  return {.patches = "embeddings.patch_embeddings.projection",
          .class_tokens = "embeddings.cls_token",
          .positions = "embeddings.position_embeddings",
          .layers = "encoder.layer",
          .post_norm = "layernorm",
          .block = {.norm1 = "layernorm_before",
                    .q = "attention.attention.query",
                    .k = "attention.attention.key",
                    .v = "attention.attention.value",
                    .out = "attention.output.dense",
                    .norm2 = "layernorm_after",
                    .up = "intermediate.dense",
                    .down = "output.dense"}};
}

/// A classifier keeps its tower under `prefix`, and a bare model at the top.
inline nn::Binder tower_under(const Source& source, const char* prefix) {
  const nn::Binder inner = source.weights / prefix;
  return (inner / "embeddings.cls_token").exists() ? inner : source.weights;
}

}  // namespace percepta::families
