#pragma once

#include "families/parts/any_resolution.h"
#include "families/parts/llava_tower.h"

namespace percepta::families {

/// LLaVA's tower and projector over an overview and tiles, with a learned row after each line.
class LlavaNext final : public VisionFamily {
 public:
  explicit LlavaNext(const Source& source)
      : tower_(source),
        projector_(bind_llava_projector(source, tower_.width())),
        newline_((source.weights / Name{"model.image_newline", "image_newline"})
                     .vector(projector_.outputs())),
        tiler_(source, tower_.settings(), tower_.grid(), order_in_gguf(source)) {}

  Traits traits() const override {
    return {.width = projector_.outputs(), .placeholder = "<image>", .limits = tiler_.support()};
  }
  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    tiler_.tile(recipe, limits);
  }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {tower_.grid()}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projector_(tower_(graph, pieces));
  }
  Weight separators() const override { return newline_; }
  void lay_out(const Recipe& recipe, PromptLayout& layout) const override {
    AnyResolution::lay_out(recipe, layout);
  }

  void export_to(Export& gguf) const override {
    tower_.export_to(gguf);
    tiler_.export_to(gguf);
  }

 private:
  /// The LLaVA authors' files have the width first. Granite's, and those that `percepta convert`
  /// makes, come from transformers' configs, which have the height first.
  static AnyResolution::Order order_in_gguf(const Source& source) {
    return source.model.has_processor() || LlavaTower::is_siglip(source)
               ? AnyResolution::Order::kHeightFirst
               : AnyResolution::Order::kWidthFirst;
  }

  LlavaTower tower_;
  nn::Mlp projector_;
  Weight newline_;
  AnyResolution tiler_;
};

}  // namespace percepta::families
