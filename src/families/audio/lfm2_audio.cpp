// LFM2-Audio (Liquid AI, 2025): a FastConformer (Rekesh et al., 2023) over the whole recording, a
// row for every 80 ms, and two layers.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/numbers.h"
#include "families/parts/tower_settings.h"
#include "nn/convolution.h"

namespace percepta::families {
namespace {

using nn::Binder;
using nn::Convolution;

constexpr int kShrink = 8;
/// There are no windows, so the time grows with the square of the length.
constexpr int kMostMinutes = 20;

/// Three strided convolutions over the spectrogram as a picture.
class Subsampling {
 public:
  Subsampling(const Binder& tower, int bins, int64_t width)
      : bins_(bins), first_(Convolution::dense(tower / "conv1d.0", 1, {3, 3}, 2, Bias::kRequired)) {
    const int64_t channels = first_.outputs();
    for (const int index : {2, 5}) {
      stages_.push_back(
          {Convolution::depthwise(tower / "conv1d" / index, channels, {3, 3}, 2, Bias::kRequired),
           {tower / "conv1d" / (index + 1), channels, channels}});
    }
    flatten_ = nn::Linear(tower / "pre_encode.out", width, channels * ceil_div(bins, kShrink))
                   .for_channels_last(channels);
  }

  /// The first maps are 64 times as large as the spectrogram, so a chunk is done at a time. Each
  /// starts one row early, for that row's output is spoilt by the padding.
  Value operator()(Value frames, const Grids& lengths) const {
    constexpr int64_t kChunk = 1024;
    std::vector<Value> parts;
    int64_t origin = 0;
    for (const Size length : lengths) {
      for (int64_t first = 0; first < length.width; first += kChunk) {
        const int64_t lead = first > 0 ? 1 : 0;
        const Value rows = shrink(
            nn::some_rows(frames, {origin + first - lead * kShrink,
                                   std::min(kChunk, length.width - first) + lead * kShrink}));
        parts.push_back(nn::some_rows(rows, {lead, rows.rows() - lead}));
      }
      origin += length.width;
    }
    return nn::stack(parts);
  }

 private:
  struct Stage {
    Convolution depthwise;
    nn::Linear pointwise;
  };

  Value shrink(Value frames) const {
    nn::Maps x = first_({reshape(frames, 1), {{bins_, static_cast<int>(frames.rows())}}});
    x.values = activate(x.values, Activation::kRelu);
    for (const auto& [depthwise, pointwise] : stages_) {
      x = depthwise(x);
      x.values = activate(pointwise(x.values), Activation::kRelu);
    }
    return flatten_(reshape(x.values, x.sizes[0].width * x.values.columns()));
  }

  int bins_;
  Convolution first_;
  std::vector<Stage> stages_;
  nn::Linear flatten_;
};

/// Half of an MLP's output is added.
struct HalfStep {
  nn::Norm norm;
  nn::Mlp mlp;

  HalfStep(const Binder& block, const std::string& suffix, const nn::TransformerSettings& settings)
      : norm(block / ("ffn_norm" + suffix), settings.width, settings.epsilon) {
    const nn::Linear up(block / ("ffn_up" + suffix), settings.width);
    mlp = {up, Activation::kSilu,
           nn::Linear(block / ("ffn_down" + suffix), settings.width, up.outputs())
               .times(nn::filled(1, 1, 0.5F))};
  }

  Value operator()(Value x) const { return x + mlp(norm(x)); }
};

class ConformerBlock {
 public:
  ConformerBlock(const Binder& block, const nn::TransformerSettings& settings)
      : before_(block, "", settings),
        attention_({block, {}, {}}, settings),
        after_(block, "_1", settings) {
    const int64_t width = settings.width;
    attention_norm_ = {block / "ln1", width, settings.epsilon};
    distances_ = {block / "linear_pos", width, width, Bias::kIfPresent};
    content_bias_ = (block / "pos_bias_u").tensor({settings.heads, settings.head_width()}, width);
    distance_bias_ = (block / "pos_bias_v").tensor({settings.heads, settings.head_width()}, width);

    convolution_norm_ = {block / "norm_conv", width, settings.epsilon};
    const nn::Linear both(block / "conv_pw1", 2 * width, width);
    up_ = both.part({0, width});
    gate_ = both.part({width, width});
    const int taps =
        static_cast<int>(std::min<int64_t>((block / "conv_dw.weight").axis(-1), 255)) / 2 * 2 + 1;
    depthwise_ = Convolution::depthwise(block / "conv_dw", width, {taps, 1}, 1, Bias::kRequired);
    // The batch norm is a scale and a shift, and so part of the convolution.
    const Weight scale = (block / "conv_norm.weight").vector(width);
    Weight& bias = depthwise_.affine.bias;
    depthwise_.affine.weight = nn::combined(depthwise_.affine.weight, scale, std::multiplies());
    bias = nn::combined(nn::combined(bias, scale, std::multiplies()),
                        (block / "conv_norm.bias").vector(width), std::plus());
    down_ = {block / "conv_pw2", width, width};
    last_norm_ = {block / "ln2", width, settings.epsilon};
  }

  Value operator()(Value x, const Grids& lengths, Value sinusoids) const {
    Graph& graph = *x.graph;
    x = before_(x);
    const auto [q, k, v] = nn::SelfAttention::split(attention_.qkv(attention_norm_(x)));
    const Size longest{static_cast<int>(sinusoids.rows() + 1) / 2, 1};
    x = x + attention_.out(relative_attention(
                q + graph.constant(content_bias_), k, v, attention_.heads, nn::each_alone(lengths),
                q + graph.constant(distance_bias_), distances_(sinusoids), longest));
    const Value normed = convolution_norm_(x);
    const Value gated = activate(gate_(normed), Activation::kSigmoid) * up_(normed);
    x = x + down_(activate(depthwise_({gated, lengths}).values, Activation::kSilu));
    return last_norm_(after_(x));
  }

 private:
  HalfStep before_;
  nn::Norm attention_norm_;
  nn::SelfAttention attention_;
  nn::Linear distances_;
  Weight content_bias_;
  Weight distance_bias_;
  nn::Norm convolution_norm_;
  nn::Linear up_;
  nn::Linear gate_;
  Convolution depthwise_;
  nn::Linear down_;
  HalfStep after_;
  nn::Norm last_norm_;
};

/// A row for each distance from 1 − length to length − 1.
Weight sinusoids_of_distances(int64_t length, int64_t width) {
  std::vector<double> frequencies(width);
  for (int64_t i = 0; i < width; ++i)
    frequencies[i] =
        std::pow(10000.0, -static_cast<double>(i - i % 2) / static_cast<double>(width));
  return nn::generated(2 * length - 1, width, [=](int64_t row, int64_t i) {
    const double angle = static_cast<double>(row - length + 1) * frequencies[i];
    return i % 2 == 0 ? std::sin(angle) : std::cos(angle);
  });
}

class Lfm2Audio : public AudioFamily {
 public:
  explicit Lfm2Audio(const Source& source)
      : settings_(read_transformer(source, {.epsilon = nn::kTorchEpsilon})),
        bins_(source.tower.integer("num_mel_bins", 1, 512, 128)),
        subsampling_(source.weights / "a", bins_, settings_.width),
        norm_(source.weights / "mm.a.mlp.0", settings_.width, nn::kTorchEpsilon),
        mlp_(nn::Mlp::plain(source.weights / "mm.a.mlp.1", source.weights / "mm.a.mlp.3",
                            settings_.width)) {
    for (int index = 0; index < settings_.depth; ++index)
      blocks_.emplace_back(source.weights / "a.blk" / index, settings_);
    // Despite their names, these are for generating speech.
    for (const char* name : {"position_embd", "position_embd_norm", "embd_to_logits"})
      (source.weights / "a" / name).ignore();
  }

  Traits traits() const override { return {mlp_.outputs()}; }

  AudioWindows windows_of(int64_t samples) const override {
    if (media::seconds_of(samples, sample_rate()) > 60 * kMostMinutes) {
      fail(Fault::kInput, "this model takes a recording whole, and so at most {} minutes; split it",
           kMostMinutes);
    }
    const int hops = static_cast<int>(samples / media::kHop);
    if (hops < 2) return {};  // A deviation takes two frames.
    return {AudioWindow{.piece = {.size = {hops + 1, 1}}, .samples = {0, samples}}};
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return cut_into(windows, media::nemo_log_mel(samples, bins_, threads));
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{ceil_div(piece.size.width, kShrink), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    Grids lengths;
    for (const Piece& piece : pieces) lengths.push_back(rows_of(piece).grid);
    const Grids frames = nn::sizes_of(pieces);
    Value x = subsampling_(graph.patches({.pieces = frames, .side = 1, .channels = bins_}), frames);
    const Value sinusoids =
        graph.constant(sinusoids_of_distances(std::ranges::max(lengths).width, settings_.width));
    for (const ConformerBlock& block : blocks_) x = block(x, lengths, sinusoids);
    return mlp_(norm_(x));
  }

 private:
  nn::TransformerSettings settings_;
  int bins_;
  Subsampling subsampling_;
  std::vector<ConformerBlock> blocks_;
  nn::Norm norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kLfm2Audio = entry<Lfm2Audio>(
    "lfm2-audio", [](const Source& source) { return source.is_projector("lfm2a"); });

}  // namespace percepta::families
