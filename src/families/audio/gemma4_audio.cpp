// The sound of Gemma 4 E2B and E4B (Google, 2026): a causal conformer over the first 30 seconds, 25
// rows a second.
#include <numbers>

#include "base/numbers.h"
#include "families/parts/embedding_gemma.h"
#include "families/parts/gemma_conformer.h"
#include "nn/convolution.h"

namespace percepta::families::gemma4_audio {
namespace {

using gemma_conformer::kBins;
using gemma_conformer::kShrink;
using gemma_conformer::softplus;
using nn::Binder;
using nn::Convolution;

gemma_conformer::ConformerSettings read_settings(const Source& source) {
  auto settings = gemma_conformer::read_settings(
      source, {1024, 8, 12, gemma4::kEpsilon, Activation::kSilu}, {.epsilon = "rms_norm_eps"}, "");
  settings.reach = 11;
  settings.key_scale = softplus(1) * std::numbers::log2e_v<float>;
  settings.has_softplus_applied = source.is_gguf();
  gemma_conformer::require_front_end(source.processor(), {320, 0, 8000, 1e-3, 0});
  return settings;
}

gemma_conformer::Names block_names() {
  return {.half_steps = {"feed_forward1", "feed_forward2"},
          .attention = "self_attn",
          .before_attention = {"attn_pre_norm", "norm_pre_attn"},
          .query_scales = {"per_dim_scale.weight", "per_dim_scale"},
          .distances = {"attn_k_rel", "relative_k_proj"},
          .out = {"attn_out", "self_attn.post"},
          .after_attention = {"attn_post_norm", "norm_post_attn"},
          .last_norm = {"ln2", "norm_out"}};
}

/// Two strided convolutions over the spectrogram as a picture.
class Subsampling {
 public:
  Subsampling(const Binder& tower, const nn::TransformerSettings& settings) {
    const Binder stem = tower / Name{"", "subsample_conv_projection"};
    int64_t channels = 1;
    for (const int index : {0, 1}) {
      const Binder layer =
          stem / Name{fmt::format("conv1d.{}", index), fmt::format("layer{}", index)};
      const auto convolution = Convolution::dense(layer / Name{"", "conv"}, channels, {3, 3}, 2);
      channels = convolution.outputs();
      stages_.push_back({convolution, nn::Norm({NormKind::kLayer, settings.epsilon,
                                                (layer / "norm.weight").vector(channels)})});
    }
    flatten_ = {stem / Name{"input_projection", "input_proj_linear"}, settings.width,
                channels * kBins / kShrink, Bias::kIfPresent};
  }

  Value operator()(Value frames, const Grids& lengths) const {
    nn::Maps x{reshape(frames, 1)};
    for (const Size length : lengths) x.sizes.push_back({kBins, length.width});
    for (const auto& [convolution, norm] : stages_) {
      x = convolution(x);
      x.values = activate(norm(x.values), Activation::kRelu);
    }
    return flatten_(reshape(x.values, x.values.columns() * kBins / kShrink));
  }

 private:
  std::vector<std::pair<Convolution, nn::Norm>> stages_;
  nn::Linear flatten_;
};

class Gemma4Audio : public AudioFamily {
 public:
  explicit Gemma4Audio(const Source& source)
      : Gemma4Audio(source, source.weights / Name{"a", "audio_tower"}) {}

  Traits traits() const override { return gemma4::sound_traits(embedder_.outputs()); }

  AudioWindows windows_of(int64_t samples) const override {
    const int64_t heard = std::min(samples, gemma_conformer::kMostSamples);
    const int frames = static_cast<int>(media::gemma4_frames(heard));
    if (frames == 0) return {};
    return {AudioWindow{.piece = {.size = {frames, 1}}, .samples = {0, heard}}};
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return cut_into(windows,
                    media::gemma4_log_mel(samples.first(windows[0].samples.size), kBins, threads));
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{ceil_div(piece.size.width, kShrink), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    Grids lengths;
    for (const Piece& piece : pieces) lengths.push_back(rows_of(piece).grid);
    const Grids frames = nn::sizes_of(pieces);
    const Value x = blocks_(
        subsampling_(graph.patches({.pieces = frames, .side = 1, .channels = kBins}), frames),
        lengths);
    return embedder_(output_(x));
  }

  std::optional<Pooling> bind_pooling(const Source& source) const override {
    return embedding_gemma::bind_pooling(source, *this);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("gemma4a", settings_);
    gguf.set("num_mel_bins", kBins);
    gguf.edit("per_dim_scale.weight",
              [](Export::Tensor& tensor) { tensor.values = nn::mapped(tensor.values, softplus); });
    // llama.cpp takes these as matrices of floats.
    gguf.edit("conv_dw.weight", [](Export::Tensor& tensor) {
      tensor = {{tensor.shape.front(), tensor.shape.back()}, tensor.values};
    });
  }

 private:
  Gemma4Audio(const Source& source, const Binder& tower)
      : settings_(read_settings(source)),
        subsampling_(tower, settings_),
        blocks_(tower / Name{"blk", "layers"}, settings_, block_names()),
        output_(tower / Name{"pre_encode.out", "output_proj"}, settings_.width),
        embedder_(source, output_.outputs(), settings_.epsilon) {}

  gemma_conformer::ConformerSettings settings_;
  Subsampling subsampling_;
  gemma_conformer::Blocks blocks_;
  nn::Linear output_;
  gemma4::Embedder embedder_;
};

}  // namespace

extern const Entry kEntry =
    entry<Gemma4Audio>("gemma4-audio",
                       [](const Source& source) {
                         return source.declares("gemma4a", "gemma4") ||
                                source.declares("gemma4a", embedding_gemma::kModelType);
                       },
                       {.streams_sound = true});

}  // namespace percepta::families::gemma4_audio
