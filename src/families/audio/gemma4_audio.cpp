// The sound of Gemma 4 E2B and E4B (Google, 2026): a causal conformer over the first 30 seconds, 25
// rows a second.
#include <cmath>
#include <numbers>

#include "base/numbers.h"
#include "families/parts/gemma4.h"
#include "nn/convolution.h"

namespace percepta::families {
namespace {

using gemma4::ClippedLinear;
using nn::Binder;
using nn::Convolution;

constexpr int kBins = 128;
constexpr int kShrink = 4;
constexpr int64_t kMostSamples = int64_t{30} * media::kMelSampleRate;
/// The keys before a query that it sees.
constexpr int kReach = 11;

struct ConformerSettings : nn::TransformerSettings {
  float soft_cap = 0;
  float mlp_share = 0;
};

ConformerSettings read_settings(const Source& source) {
  const Settings& tower = source.tower;
  ConformerSettings settings{
      read_transformer(source, {1024, 8, 12, gemma4::kEpsilon, Activation::kSilu},
                       {.epsilon = "rms_norm_eps"}),
      static_cast<float>(tower.real("attention_logit_cap", 50)),
      static_cast<float>(tower.real("residual_weight", 0.5))};
  if (source.is_gguf()) settings.epsilon = gemma4::kEpsilon;  // Older files record a wrong one.
  require_integer(tower, "num_mel_bins", kBins);
  require_integer(tower, "attention_chunk_size", kReach + 1);
  require_integer(tower, "attention_context_left", kReach + 2);
  require_integer(tower, "attention_context_right", 0);
  if (tower.real("gradient_clipping", 1e10) < 1e10)
    tower.reject("gradient_clipping", "clamping the activations is not implemented");
  return settings;
}

void check_extractor(const Settings& extractor) {
  for (const auto& [key, value] : {std::pair("feature_size", kBins),
                                   {"sampling_rate", media::kMelSampleRate},
                                   {"hop_length", media::kHop},
                                   {"frame_length", 320},
                                   {"fft_length", 512}})
    require_integer(extractor, key, value);
  for (const auto& [key, value] : {std::pair("min_frequency", 0.0),
                                   {"max_frequency", 8000.0},
                                   {"mel_floor", 1e-3},
                                   {"preemphasis", 0.0},
                                   {"input_scale_factor", 1.0}}) {
    if (extractor.has(key) && extractor.reals(key) != std::vector{value})
      extractor.reject(key, fmt::format("only {} is implemented", value));
  }
  for (const char* key : {"per_bin_mean", "per_bin_stddev"}) {
    if (extractor.has(key)) extractor.reject(key, "it is not implemented");
  }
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

class HalfStep {
 public:
  /// `suffix` and `module` tell a block's two apart, in a GGUF and in a checkpoint.
  HalfStep(const Binder& block, const std::string& suffix, const char* module,
           const ConformerSettings& settings)
      : activation_(settings.activation) {
    const auto part = [&](const char* in_gguf, const char* in_checkpoint) {
      return block / Name{"", module} / Name{in_gguf + suffix, in_checkpoint};
    };
    before_ = nn::rms_norm(part("ffn_norm", "pre_layer_norm"), settings.width, settings.epsilon);
    up_ = {part("ffn_up", "ffw_layer_1"), settings.width};
    down_ = {part("ffn_down", "ffw_layer_2"), settings.width, up_.linear.outputs()};
    after_ =
        nn::rms_norm(part("ffn_post_norm", "post_layer_norm"), settings.width, settings.epsilon)
            .times(nn::filled(1, 1, settings.mlp_share));
  }

  Value operator()(Value x) const {
    return x + after_(down_(activate(up_(before_(x)), activation_)));
  }

 private:
  Activation activation_;
  nn::Norm before_, after_;
  ClippedLinear up_, down_;
};

float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

/// Over the few keys before each query, with relative positions.
class LocalAttention {
 public:
  LocalAttention(const Binder& block, const ConformerSettings& settings)
      : heads_(settings.heads), soft_cap_(settings.soft_cap) {
    const int64_t width = settings.width;
    const int64_t head = settings.head_width();
    const Binder module = block / Name{"", "self_attn"};
    q_ = {module / Name{"attn_q", "q_proj"}, width, width};
    k_ = {module / Name{"attn_k", "k_proj"}, width, width};
    v_ = {module / Name{"attn_v", "v_proj"}, width, width};
    out_ = {module / Name{"attn_out", "post"}, width, width};
    // The keys' scale goes on the whole score, and so must be taken out of the positions' share.
    distances_ =
        nn::Linear(module / Name{"attn_k_rel", "relative_k_proj"}, width, width, Bias::kIfPresent)
            .times(nn::filled(1, 1, 1 / key_scale()));
    Weight scales = (module / Name{"per_dim_scale.weight", "per_dim_scale"}).vector(head);
    if (!block.is_gguf()) scales = nn::mapped(scales, softplus);
    query_scales_ = nn::scaled(nn::with_columns(scales, width, [=](int64_t c) { return c % head; }),
                               std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(head)));
  }

  /// `sinusoids` has a row for each distance within reach.
  Value operator()(Value x, const graph::Segments& segments, int longest, Value sinusoids) const {
    std::vector<int32_t> rows;
    for (int distance = 1 - longest; distance < longest; ++distance)
      rows.push_back(std::clamp(distance, 0, kReach));
    const Value table = gather(distances_(sinusoids), std::move(rows));
    const Value q = q_(x) * x.graph->constant(query_scales_);
    const Value k = k_(x);
    return out_(relative_attention(q, k, v_(x), heads_, segments, q, table, {longest, 1},
                                   {key_scale(), soft_cap_}));
  }

 private:
  static float key_scale() { return softplus(1) * std::numbers::log2e_v<float>; }

  int heads_;
  float soft_cap_;
  ClippedLinear q_, k_, v_, out_;
  nn::Linear distances_;
  Weight query_scales_;
};

class CausalConvolution {
 public:
  CausalConvolution(const Binder& block, const ConformerSettings& settings)
      : activation_(settings.activation) {
    const int64_t width = settings.width;
    const Binder module = block / Name{"", "lconv1d"};
    before_ = nn::rms_norm(module / Name{"conv_norm", "pre_layer_norm"}, width, settings.epsilon);
    up_ = {module / Name{"conv_pw1", "linear_start"}, 2 * width, width};
    const Binder kernel = module / Name{"conv_dw", "depthwise_conv1d"};
    const int taps = static_cast<int>(std::min<int64_t>((kernel / "weight").axis(-1), 255));
    depthwise_ = Convolution::depthwise(kernel, width, {taps, 1});
    depthwise_.padding = nn::Padding::kCausal;
    inner_ = nn::rms_norm(module / Name{"norm_conv", "conv_norm"}, width, settings.epsilon);
    down_ = {module / Name{"conv_pw2", "linear_end"}, width, width};
  }

  Value operator()(Value x, const Grids& lengths) const {
    const int64_t width = x.columns();
    const Value both = up_(before_(x));
    const Value gated =
        activate(slice(both, width, width), Activation::kSigmoid) * slice(both, 0, width);
    return x + down_(activate(inner_(depthwise_({gated, lengths}).values), activation_));
  }

 private:
  Activation activation_;
  nn::Norm before_, inner_;
  ClippedLinear up_, down_;
  Convolution depthwise_;
};

struct ConformerBlock {
  HalfStep first_half;
  nn::Norm before_attention;
  LocalAttention attention;
  nn::Norm after_attention;
  CausalConvolution convolution;
  HalfStep second_half;
  nn::Norm last_norm;
};

ConformerBlock bind_block(const Binder& block, const ConformerSettings& settings) {
  const auto norm = [&](const Name& name) {
    return nn::rms_norm(block / name, settings.width, settings.epsilon);
  };
  return {{block, "", "feed_forward1", settings},
          norm({"attn_pre_norm", "norm_pre_attn"}),
          {block, settings},
          norm({"attn_post_norm", "norm_post_attn"}),
          {block, settings},
          {block, "_1", "feed_forward2", settings},
          norm({"ln2", "norm_out"})};
}

class Gemma4Audio : public AudioFamily {
 public:
  explicit Gemma4Audio(const Source& source)
      : Gemma4Audio(source, source.weights / Name{"a", "audio_tower"}) {}

  Traits traits() const override { return gemma4::sound_traits(embedder_.outputs()); }

  AudioWindows windows_of(int64_t samples) const override {
    const int64_t heard = std::min(samples, kMostSamples);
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
    std::vector<graph::Segment> banded = *nn::each_alone(lengths);
    for (graph::Segment& segment : banded) segment.band = graph::Band::causal(kReach);
    const auto segments = std::make_shared<const std::vector<graph::Segment>>(std::move(banded));
    const int longest = std::ranges::max(lengths).width;
    const Value sinusoids = graph.constant(sinusoids_);

    const Grids frames = nn::sizes_of(pieces);
    Value x = subsampling_(graph.patches({.pieces = frames, .side = 1, .channels = kBins}), frames);
    for (const ConformerBlock& block : blocks_) {
      x = block.first_half(x);
      x = x + block.after_attention(
                  block.attention(block.before_attention(x), segments, longest, sinusoids));
      x = block.last_norm(block.second_half(block.convolution(x, lengths)));
    }
    return embedder_(output_(x));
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
        sinusoids_(nn::sinusoids(kReach + 1, settings_.width)),
        output_(tower / Name{"pre_encode.out", "output_proj"}, settings_.width),
        embedder_(source, output_.outputs(), settings_.epsilon) {
    check_extractor(source.processor());
    for (int index = 0; index < settings_.depth; ++index)
      blocks_.push_back(bind_block(tower / Name{"blk", "layers"} / index, settings_));
  }

  ConformerSettings settings_;
  Subsampling subsampling_;
  Weight sinusoids_;
  std::vector<ConformerBlock> blocks_;
  nn::Linear output_;
  gemma4::Embedder embedder_;
};

}  // namespace

extern const Entry kGemma4Audio = entry<Gemma4Audio>(
    "gemma4-audio", [](const Source& source) { return source.declares("gemma4a", "gemma4"); });

}  // namespace percepta::families
