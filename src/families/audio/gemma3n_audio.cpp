// The sound of Gemma 3n (Google, 2025): a causal conformer over the first 30 seconds, a row for
// every 160 ms.
#include "base/numbers.h"
#include "families/parts/gemma_conformer.h"
#include "nn/convolution.h"

namespace percepta::families::gemma3n_audio {
namespace {

using gemma_conformer::kBins;
using gemma_conformer::kShrink;
using nn::Binder;

/// Positions to a row.
constexpr int kStride = 4;
/// The authors' prompt has so many for any recording, and a learned row in those left over.
constexpr int kPlaces = 188;

gemma_conformer::ConformerSettings read_settings(const Source& source) {
  auto settings =
      gemma_conformer::read_settings(source, {1536, 8, 12, gemma4::kEpsilon, Activation::kSilu},
                                     {.heads = "conf_num_attention_heads",
                                      .depth = "conf_num_hidden_layers",
                                      .epsilon = "rms_norm_eps"},
                                     "conf_");
  settings.reach = 12;
  source.settings.ignore("clip.use_gelu");  // It is the other tower's.
  require_integer(source.tower, "input_feat_size", kBins);
  require_integer(source.tower, "conf_reduction_factor", kStride);
  require_reals(source.tower, "sscp_conv_stride_size", {2, 2, 2, 2});
  gemma_conformer::require_front_end(source.processor(), {512, 125, 7600, 1e-5, 0.97});
  return settings;
}

gemma_conformer::Names block_names() {
  return {.half_steps = {"ffw_layer_start", "ffw_layer_end"},
          .attention = "attention.attn",
          .before_attention = {"ln1", "attention.pre_attn_norm"},
          .query_scales = "per_dim_scale",
          .distances = {"linear_pos", "relative_position_embedding.pos_proj"},
          .out = {"attn_out", "attention.post"},
          .after_attention = {"ln2", "attention.post_norm"},
          .last_norm = {"layer_pre_norm", "norm"}};
}

/// Two strided convolutions over the spectrogram as a picture, each normed by all that came before.
class Subsampling {
 public:
  Subsampling(const Source& source, const Binder& stem, int64_t width)
      : epsilon_(static_cast<float>(source.tower.real("sscp_conv_group_norm_eps", 1e-3))) {
    int64_t channels = 1;
    for (const int index : {0, 1}) {
      const Binder layer =
          stem / Name{fmt::format("conv1d.{}", index), fmt::format("conv_{}", index)};
      const auto convolution =
          nn::Convolution::dense(layer / Name{"", "conv"}, channels, {3, 3}, 2);
      channels = convolution.outputs();
      stages_.emplace_back(convolution.affine, (layer / "norm.weight").vector(channels));
    }
    flatten_ = {stem / Name{"pre_encode.out", "input_proj_linear"}, width,
                channels * kBins / kShrink, Bias::kIfPresent};
  }

  Value operator()(Value frames, const Grids& lengths) const {
    Value x = reshape(frames, 1);
    // Time is padded at its end only.
    graph::ConvWindow window{.kernel = {3, 3}, .stride = 2, .before = {1, 0}, .after = {1, 2}};
    for (const Size length : lengths) window.maps.push_back({kBins, length.width});
    for (const auto& [kernel, gain] : stages_) {
      x = convolve(x, window, kernel);
      graph::CumulativeNorm norm{.epsilon = epsilon_};
      for (Size& map : window.maps) {
        map = window.output_of(map);
        norm.sequences.push_back(
            {norm.sequences.empty() ? 0 : norm.sequences.back().end(), map.height});
      }
      const int64_t channels = x.columns();
      x = reshape(cumulative_norm(reshape(x, window.maps[0].width * channels), norm), channels);
      x = activate(x * x.graph->constant(gain), Activation::kRelu);
    }
    return flatten_(reshape(x, x.columns() * kBins / kShrink));
  }

 private:
  float epsilon_;
  std::vector<std::pair<graph::Affine, Weight>> stages_;
  nn::Linear flatten_;
};

class Gemma3nAudio : public AudioFamily {
 public:
  explicit Gemma3nAudio(const Source& source)
      : settings_(read_settings(source)),
        subsampling_(source, source.weights / Name{"a", "audio_tower.subsample_conv_projection"},
                     settings_.width),
        blocks_(source.weights / Name{"a.blk", "audio_tower.conformer"}, settings_, block_names()) {
    const int width = settings_.width;
    const Binder embedder = source.weights / Name{"mm.a", "embed_audio"};
    sound_norm_ = nn::rms_norm(embedder / Name{"soft_emb_norm", "soft_embedding_norm"}, width,
                               settings_.epsilon);
    filler_norm_ = nn::rms_norm(embedder / Name{"hard_emb_norm", "hard_embedding_norm"}, width,
                                settings_.epsilon);
    const Binder tokens = embedder / "embedding.weight";
    const int64_t count = tokens.rows_of(width);
    filler_ = nn::rows_of(tokens.matrix(count, width), {count - 1, 1});
    projection_ = {embedder / Name{"input_projection", "embedding_projection"}, width,
                   Bias::kIfPresent};
  }

  Traits traits() const override {
    return {.width = projection_.outputs(),
            .placeholder = "<audio_soft_token>",
            .markers = {"\n\n<start_of_audio>", "<end_of_audio>\n\n"},
            .limits = {.least = true, .highest_least = kPlaces}};
  }

  AudioWindows windows_of(int64_t samples) const override {
    const int64_t heard = std::min(samples, gemma_conformer::kMostSamples);
    const int frames = static_cast<int>(media::gemma3n_frames(heard));
    if (frames == 0) return {};
    return {AudioWindow{.piece = {.size = {frames, 1}}, .samples = {0, heard}}};
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return cut_into(windows,
                    media::gemma3n_log_mel(samples.first(windows[0].samples.size), kBins, threads));
  }

  /// The row after the recording's is the filler.
  PieceRows rows_of(const Piece& piece) const override {
    return {{ceil_div(piece.size.width, kShrink * kStride), 1}, 0, 1};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids frames = nn::sizes_of(pieces);
    Grids lengths;
    for (const Size length : frames) lengths.push_back({ceil_div(length.width, kShrink), 1});
    const Value x = blocks_(
        subsampling_(graph.patches({.pieces = frames, .side = 1, .channels = kBins}), frames),
        lengths);
    std::vector<Value> rows;
    const Value filler = filler_norm_(graph.constant(filler_));
    int32_t first = 0;
    for (const Size length : lengths) {
      std::vector<int32_t> kept;
      for (int position = 0; position < length.width; position += kStride)
        kept.push_back(first + position);
      rows.insert(rows.end(), {sound_norm_(gather(x, std::move(kept))), filler});
      first += length.width;
    }
    return gemma4::gainless_norm(settings_.epsilon)(projection_(nn::stack(rows)));
  }

  void lay_out(PromptLayout& layout, const TokenLimits& limits) const override {
    if (limits.least > kPlaces) {
      fail(Fault::kArgument, "this model has {} token positions for audio; lower the token limit",
           kPlaces);
    }
    for (int piece = 0; piece < layout.piece_count(); ++piece) {
      const int heard = layout.pieces()[piece].grid.width;
      layout.add_text(traits().markers.before);
      layout.add_cells(piece, {}, heard);
      for (int row = heard; row < kPlaces; ++row) layout.add({piece, heard, 1});
      layout.add_text(traits().markers.after);
    }
  }

  void export_to(Export& gguf) const override {
    gguf.begin("gemma3na", settings_);
    gguf.set("num_mel_bins", kBins);
  }

 private:
  gemma_conformer::ConformerSettings settings_;
  Subsampling subsampling_;
  gemma_conformer::Blocks blocks_;
  nn::Norm sound_norm_;
  nn::Norm filler_norm_;
  Weight filler_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry = entry<Gemma3nAudio>(
    "gemma3n-audio", [](const Source& source) { return source.declares("gemma3na", "gemma3n"); });

}  // namespace percepta::families::gemma3n_audio
