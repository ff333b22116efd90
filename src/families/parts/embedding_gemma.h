// The encoder of EmbeddingGemma 2 (Google, 2026), which puts text, pictures, video and sound in one
// space. It takes the embeddings of tokens, or the rows of Gemma 4's towers.
#pragma once

#include "families/family.h"

namespace percepta::families::embedding_gemma {

inline constexpr std::string_view kModelType = "embedding_gemma2";
/// The most tokens that the model was trained on, which its config does not state.
inline constexpr int kContext = 8192;

/// A transformer in which every token sees both ways. Most of its layers have a sliding window.
class Encoder {
 public:
  /// Binds the weights for the tower of `source`. All of a model's towers get the same encoder.
  static std::shared_ptr<const Encoder> bind(const Source& source);

  int64_t width() const { return width_; }
  int64_t outputs() const { return projection_.outputs(); }
  /// Scales rows of the table of tokens to the size of the towers' rows.
  Value scaled(Value embeddings) const;
  /// [tokens, width] -> [tokens, outputs], for sequences of these `lengths`.
  Value operator()(Value embeddings, const Grids& lengths) const;

 private:
  struct Layer {
    Layer(const nn::Binder& layer, nn::TransformerSettings settings, const nn::Linear& own_input,
          bool slides);

    bool is_sliding;
    nn::TransformerSettings sizes;
    nn::SelfAttention attention;
    nn::Mlp mlp;
    nn::Linear input, input_gate, input_out;
    nn::Norm before_attention, after_attention, before_mlp, after_mlp, after_input;
    Weight scale;
  };

  explicit Encoder(const Source& source);
  Value attend(const Layer& layer, Value x, const nn::Sequence& sequence) const;

  int64_t width_ = 0;
  int window_ = 0;
  double sliding_base_ = 0;
  double full_base_ = 0;
  Weight embedding_scale_;
  nn::Norm input_norm_;
  std::vector<Layer> layers_;
  nn::Norm last_norm_;
  nn::Linear projection_;
};

/// The table of the tokens' embeddings.
nn::Binder token_table(const Source& source);
/// The mean of each sequence's rows.
Value mean_of_each(Value rows, const Grids& lengths);
/// The widths below `width` to which the model was trained to have its vectors cut.
std::vector<int64_t> shorter_widths(int64_t width);

/// The vector of a picture, a window of sound or a run of frames, from the rows of `tower`, to
/// which the result refers. Nothing for any other model than this.
std::optional<Pooling> bind_pooling(const Source& source, const Network& tower);

}  // namespace percepta::families::embedding_gemma
