// Granite Speech (IBM, 2025): a conformer that attends within blocks of four seconds, and a
// Q-Former that makes three rows of every 15 positions.
#include "base/numbers.h"
#include "families/parts/tower_settings.h"
#include "nn/conformer.h"
#include "nn/q_former.h"

namespace percepta::families::granite_speech {
namespace {

/// Two frames make a position.
constexpr int kBins = 80;
constexpr int kMostMinutes = 60;

nn::ConformerNames block_names() {
  return {
      {{{"ff1.pre_norm", "ff1.up_proj", "ff1.down_proj"},
        {"ff2.pre_norm", "ff2.up_proj", "ff2.down_proj"}}},
      {.norm1 = "attn.pre_norm",
       .q = "attn.to_q",
       .k = "attn.to_kv",
       .v = "",
       .out = "attn.to_out",
       .norm2 = "post_norm"},
      {"conv.norm", "conv.up_conv", "conv.depth_conv.conv", "conv.batch_norm", "conv.down_conv"}};
}

nn::TransformerSettings read_settings(const Source& source) {
  const nn::TransformerSettings settings =
      read_transformer(source,
                       {.width = 1024,
                        .heads = 8,
                        .depth = 10,
                        .epsilon = nn::kTorchEpsilon,
                        .activation = Activation::kSilu,
                        .attention_bias = Bias::kIfPresent},
                       {"hidden_dim", "num_heads", "num_layers"});
  require_integer(source.tower, "dim_head", settings.head_width());
  require_integer(source.tower, source.key({"num_mel_bins", "input_dim"}), 2 * kBins);
  source.tower.ignore("conv_kernel_size");  // The tensors tell.
  const Settings extractor = source.processor();
  for (const Settings& place : {extractor, extractor.section("melspec_kwargs")}) {
    for (const auto& [key, value] : {std::pair("n_mels", kBins),
                                     {"sampling_rate", media::kMelSampleRate},
                                     {"hop_length", media::kHop},
                                     {"n_fft", 512},
                                     {"win_length", 400}})
      require_integer(place, key, value);
  }
  return settings;
}

class Encoder {
 public:
  explicit Encoder(const Source& source)
      : settings_(read_settings(source)),
        farthest_(source.tower.count("max_pos_emb", 512)),
        span_(source.tower.integer(source.key({"chunk_size", "context_size"}), 1, farthest_,
                                   std::min(200, farthest_))) {
    const int width = settings_.width;
    const nn::Binder tower = source.weights / Name{"a", "encoder"};
    input_ = {tower / Name{"input_projection", "input_linear"}, width, int64_t{2} * kBins};
    for (int index = 0; index < settings_.depth; ++index) {
      const nn::Binder block = tower / Name{"blk", "layers"} / index;
      const Weight table = (block / Name{"attn_rel_pos_emb", "attn.rel_pos_emb.weight"})
                               .matrix(int64_t{2} * farthest_ + 1, settings_.head_width());
      blocks_.emplace_back(nn::ConformerBlock(block, settings_, block_names()),
                           nn::rows_of(table, {farthest_ - span_ + 1, int64_t{2} * span_ - 1}));
    }
    to_letters_ = {tower / Name{"enc_ctc_out", "out"}, width};
    from_letters_ = {tower / Name{"enc_ctc_out_mid", "out_mid"}, width, to_letters_.outputs()};
  }

  int64_t width() const { return settings_.width; }

  Value operator()(Graph& graph, const Grids& lengths) const {
    Grids spans;
    for (const Size length : lengths) {
      for (int first = 0; first < length.width; first += span_)
        spans.push_back({std::min(span_, length.width - first), 1});
    }
    const graph::Segments segments = nn::each_alone(spans);
    Value x = input_(graph.patches({.pieces = lengths, .side = 1, .channels = 2 * kBins}));
    for (int index = 0; index < settings_.depth; ++index) {
      const Value distances = graph.constant(blocks_[index].second);
      x = blocks_[index].first(x, lengths, lengths, [&](Value q, Value k, Value v) {
        return relative_attention(q, k, v, settings_.heads, segments, q, distances, {span_, 1});
      });
      // Halfway, it is told its own guess at the letters.
      if (index + 1 == settings_.depth / 2) x = x + from_letters_(softmax(to_letters_(x)));
    }
    return x;
  }

  void export_to(Export& gguf) const {
    gguf.begin("granite_speech", settings_);
    gguf.set("num_mel_bins", 2 * kBins);
    gguf.set("chunk_size", span_);
    gguf.set("max_pos_emb", farthest_);
    gguf.set("conv_kernel_size", static_cast<int>(gguf.at("a.blk.0.conv_dw.weight").shape.back()));
    for (int index = 0; index < settings_.depth; ++index) {
      const auto name_of = [&](const char* part) {
        return fmt::format("a.blk.{}.{}", index, part);
      };
      const Export::Tensor both = gguf.at(name_of("attn_k.weight"));
      for (const auto& [part, first] :
           {std::pair("attn_k.weight", int64_t{0}), {"attn_v.weight", width()}})
        gguf.put(name_of(part),
                 {{width(), width()}, nn::rows_of(both.values, {first, width()}), both.use});
      const nn::ConformerBlock& block = blocks_[index].first;
      gguf.at(name_of("conv_norm.weight")).values = block.batch_scale();
      gguf.at(name_of("conv_norm.bias")).values = block.batch_shift();
      for (const char* part : {"conv_norm_mean", "conv_norm_var"}) gguf.erase(name_of(part));
      Export::Tensor& kernel = gguf.at(name_of("conv_dw.weight"));
      kernel = {{kernel.shape.front(), kernel.shape.back()}, kernel.values};
      for (const char* part : {"conv_pw1.weight", "conv_pw2.weight"})
        gguf.at(name_of(part)).shape.resize(2);
    }
  }

 private:
  nn::TransformerSettings settings_;
  int farthest_;
  int span_;  ///< Of attention.
  nn::Linear input_;
  /// Each with a row for every distance within a span.
  std::vector<std::pair<nn::ConformerBlock, Weight>> blocks_;
  nn::Linear to_letters_;
  nn::Linear from_letters_;
};

class GraniteSpeech : public AudioFamily {
 public:
  explicit GraniteSpeech(const Source& source)
      : encoder_(source.is_gguf() ? source
                                  : source.with_tower(source.settings.section("encoder_config"))) {
    const Settings sizes = source.is_gguf() ? source.tower.section("projector") : source.settings;
    window_ = sizes.count("window_size", 15);
    rate_ = sizes.integer("downsample_rate", 1, window_, std::min(5, window_));
    const Settings config = source.is_gguf() ? sizes : source.settings.section("projector_config");
    require_text(config, "hidden_act", "gelu");
    require_reals(config, "layer_norm_eps", {1e-12});
    const auto part = [&](const char* in_gguf, const char* in_checkpoint) {
      return source.weights / Name{"", "projector"} / Name{in_gguf, in_checkpoint};
    };
    const int64_t width = part("a.proj_query", "query").axis(-1);
    const std::string heads_key = source.key({"head_count", "num_attention_heads"});
    heads_ = config.count(heads_key, 12);
    if (part("a.proj_query", "query").exists() && width % heads_ != 0)
      config.reject(heads_key, fmt::format("it must divide the width, {}", width));
    queries_ = part("a.proj_query", "query").matrix(window_ / rate_, width);
    query_norm_ = {part("a.proj_norm", "qformer.layernorm"), width, nn::QFormerLayer::kEpsilon};
    const nn::Binder layers = part("a.proj_blk", "qformer.encoder.layer");
    // A GGUF does not say how many there are.
    for (int index = 0;
         index < 2 || (layers / index / Name{"ffn_up", "intermediate_query.dense"}).has_weight();
         ++index)
      layers_.emplace_back(layers / index, width, encoder_.width(), heads_);
    projection_ = {part("a.proj_linear", "linear"), width};
  }

  Traits traits() const override { return {projection_.outputs(), "<|audio|>"}; }

  AudioWindows windows_of(int64_t samples) const override {
    require_at_most_minutes(samples, kMostMinutes);
    if (samples <= 256) return {};  // Too few to be mirrored.
    const auto positions = static_cast<int>((samples / media::kHop + 1) / 2);
    return {AudioWindow{.piece = {.size = {positions, 1}}, .samples = {0, samples}}};
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return cut_into(windows, {2 * kBins, media::granite_log_mel(samples, kBins, threads).values});
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{ceil_div(piece.size.width, window_) * (window_ / rate_), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids lengths = nn::sizes_of(pieces);
    Grids padded = lengths;
    for (Size& length : padded) length.width = round_up(length.width, window_);
    const Value memory = nn::with_lengths(encoder_(graph, lengths), lengths, padded);
    const int64_t windows = memory.rows() / window_;
    Value x = nn::repeat(query_norm_(graph.constant(queries_)), windows);
    for (const nn::QFormerLayer& layer : layers_) x = layer(x, memory, windows);
    return projection_(x);
  }

  void export_to(Export& gguf) const override {
    encoder_.export_to(gguf);
    gguf.set("projector.window_size", window_);
    gguf.set("projector.downsample_rate", rate_);
    gguf.set("projector.head_count", heads_);
  }

 private:
  Encoder encoder_;
  int window_ = 0;
  int rate_ = 0;
  int heads_ = 0;
  Weight queries_;
  nn::Norm query_norm_;
  std::vector<nn::QFormerLayer> layers_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry = entry<GraniteSpeech>(
    "granite-speech", [](const Source& source) { return source.type == "granite_speech"; });

}  // namespace percepta::families::granite_speech
