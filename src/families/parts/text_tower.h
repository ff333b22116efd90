// The transformer for text that CLIP and SigLIP share.
#pragma once

#include "families/text_family.h"

namespace percepta::families {

/// A key of the config that the importer of OpenCLIP writes: the text is cleaned in its way.
inline constexpr std::string_view kCleansAsOpenClip = "cleans_as_open_clip";
/// The importer for Immich adds this key, which takes precedence.
inline constexpr std::string_view kCleansAsImmich = "cleans_as_immich";

/// What tells one such tower from another.
struct TextTowerParts {
  nn::TransformerSettings defaults;
  int default_context = 0;
  std::vector<tokenizers::Scheme> schemes;
  /// A causal tower is pooled at its end token, and any other at its last, which may be padding.
  bool is_causal = false;
  nn::Binder head;
  Bias head_bias = Bias::kRequired;
};

/// Its rows are its last hidden state.
class TextTower : public TextFamily {
 public:
  TextTower(const Source& source, const TextTowerParts& parts);

  Traits traits() const override { return {settings_.width}; }
  TextTraits text_traits() const override { return text_traits_; }
  tokenizers::Tokenized tokenize(std::string_view text) const override {
    return tokenizer_->encode(text, text_traits_.context);
  }
  Piece piece_of(const tokenizers::Tokenized& tokens) const override;
  PieceRows rows_of(const Piece& piece) const override { return {piece.size}; }
  Value forward(Graph& graph, Pieces pieces) const override;
  std::optional<Pooling> bind_pooling(const Source& source) const override;

 private:
  std::unique_ptr<tokenizers::Tokenizer> tokenizer_;
  nn::TransformerSettings settings_;
  bool is_causal_;
  TextTraits text_traits_;
  Weight tokens_;
  Weight positions_;
  nn::Blocks blocks_;
  nn::Norm final_norm_;
  nn::Linear head_;
};

}  // namespace percepta::families
