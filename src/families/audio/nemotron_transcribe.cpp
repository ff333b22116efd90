// Nemotron 3.5 Transcribe (NVIDIA, 2026): one transformer hears the words, and a second who is
// speaking. A row for every 80 ms has both.
#include <cmath>

#include "base/numbers.h"
#include "families/parts/tower_settings.h"
#include "nn/convolution.h"

namespace percepta::families {
namespace {

constexpr int kStack = 8;
/// Beyond its first chunk, the second transformer keeps the frames that it finds clearest, and so
/// its arithmetic cannot be planned.
constexpr int kChunkRows = 500;
constexpr int kWindow = 400;

/// Stacked frames, and blocks with rotary positions.
struct Encoder {
  nn::TransformerSettings settings;
  int turning;
  nn::Linear projection;
  nn::Norm pre_norm;
  nn::Blocks blocks;
  nn::Norm post_norm;

  Encoder(const nn::Binder& module, const nn::TransformerSettings& of_module, int bins)
      : settings(of_module),
        turning(settings.head_width() / (settings.head_order == nn::pairs_apart ? 2 : 4)),
        projection(module / Name{"input_projection", "pre_encode.proj"}, settings.width,
                   int64_t{kStack} * bins, Bias::kIfPresent),
        pre_norm(module / Name{"pre_ln", "embed_norm"}, settings.width, settings.epsilon),
        blocks(module / Name{"blk", "layers"}, settings,
               {.norm1 = "norm1",
                .qkv = "attn.w_qkv",
                .q_norm = "attn.q_norm",
                .k_norm = "attn.k_norm",
                .out = "attn.out_proj",
                .norm2 = "norm2",
                .up = "ffn.net.0",
                .down = "ffn.net.3"}),
        post_norm(module / Name{"post_ln", "final_norm"}, settings.width, settings.epsilon) {}

  Value operator()(Value frames, const Grids& lengths, const graph::Segments& segments) const {
    const Value x = pre_norm(projection(reshape(frames, kStack * frames.columns())));
    return post_norm(
        blocks(x, {segments, nn::rotations_along(lengths, settings.head_width(), turning, 10000)}));
  }
};

nn::TransformerSettings read_encoder(const Source& source, const std::string& key,
                                     nn::TransformerSettings defaults, double turning) {
  const Source own = source.is_gguf() ? source : source.with_tower(source.tower.section(key));
  defaults.epsilon = nn::kTorchEpsilon;
  defaults.attention_bias = Bias::kIfPresent;
  require_integer(own.tower, "subsampling_factor", kStack);
  require_reals(own.tower, "rope_parameters.partial_rotary_factor", {turning});
  require_reals(own.tower, "rope_parameters.rope_theta", {10000});
  const nn::TransformerSettings settings = read_transformer(own, defaults);
  read_rotary(own, settings);
  return settings;
}

nn::TransformerSettings read_words(const Source& source) {
  const nn::TransformerSettings settings =
      read_encoder(source, "asr_config",
                   {.width = 1280,
                    .heads = 10,
                    .depth = 32,
                    .qk_norm = nn::QkNorm::kLayerNormOfEachHead,
                    .head_order = nn::first_half_turns},
                   0.5);
  require_integer(source.tower, "rope_dims", settings.head_width() / 2);
  return settings;
}

nn::TransformerSettings read_speakers(const Source& source) {
  require_integer(source.tower, "diarization_config.chunk_length", kChunkRows);
  require_reals(source.tower, "speaker_activity_threshold", {0.5});
  nn::TransformerSettings settings =
      read_encoder(source, "diarization_config.audio_config", {512, 8, 31}, 1);
  if (!source.is_gguf()) return settings;
  settings.width = static_cast<int>(
      std::min<int64_t>((source.weights / "a.spk.pre_ln.weight").axis(0), Settings::kMaxCount));
  settings.heads = source.tower.count("spk.head_count");
  settings.depth = source.tower.integer("spk.block_count", 1, 1024);
  if (settings.width % (2 * settings.heads) != 0)
    source.tower.reject("spk.head_count", "it does not suit the width");
  return settings;
}

/// For each row and speaker, 1 if that one is speaking, else 0.
class Diarizer {
 public:
  Diarizer(const nn::Binder& module, const nn::TransformerSettings& settings, int bins)
      : encoder_(module / Name{"", "encoder"}, settings, bins) {
    const nn::Binder head = module / Name{"head", "sortformer_modules"};
    projection_ = {head / Name{"proj", "encoder_proj"}, settings.width};
    const int64_t width = projection_.outputs();
    upsampler_ = {nn::Linear::of_kernel(head / Name{"upsample", "subpixel_upsample"},
                                        kStack * width, width, {3, 1})
                      .affine,
                  {3, 1}};
    mlp_ = nn::Mlp::plain(head / Name{"fc1", "first_hidden_to_hidden"},
                          head / Name{"fc2", "single_hidden_to_spks"}, width, Activation::kRelu);
    // Only later chunks use it, but llama.cpp needs it in a converted file.
    (head / Name{"sil_emb", "learnable_sil_emb"}).vector(settings.width);
    for (const char* name : {"sortformer_modules.hidden_to_spks", "preprocessor"})
      (module / name).ignore();
    // Rounding would change its decisions.
    std::vector layers{&encoder_.projection, &projection_, &mlp_.up, &mlp_.down};
    for (nn::Block& block : encoder_.blocks)
      layers.insert(layers.end(),
                    {&block.attention.qkv, &block.attention.out, &block.mlp.up, &block.mlp.down});
    for (nn::Linear* layer : layers) layer->affine.is_sensitive = true;
    upsampler_.affine.is_sensitive = true;
  }

  const nn::TransformerSettings& settings() const { return encoder_.settings; }
  int64_t speakers() const { return mlp_.outputs(); }

  Value operator()(Value frames, const Grids& lengths, const graph::Segments& segments) const {
    Value x = upsampler_({projection_(encoder_(frames, lengths, segments)), lengths}).values;
    x = mlp_(reshape(activate(x, Activation::kRelu), projection_.outputs()));
    const auto count = static_cast<int>(x.rows());
    const Value chances =
        nn::average_pool(activate(x, Activation::kSigmoid), {{count, 1}}, {count / kStack, 1});
    // A ramp that is narrower than the gap between two floats is a step.
    const auto all = [&](float value) {
      return x.graph->constant(nn::filled(1, speakers(), value));
    };
    return clamp((chances + all(-0.5F)) * all(0x1p30F), {nn::filled(1, 1, 0), nn::filled(1, 1, 1)});
  }

 private:
  Encoder encoder_;
  nn::Linear projection_;
  nn::Convolution upsampler_;
  nn::Mlp mlp_;
};

/// The file's own if it has one, as NeMo's do.
Weight bind_table(const nn::Binder& tensor, const std::vector<float>& usual, int64_t columns,
                  bool rounds) {
  const int64_t rows = std::ssize(usual) / columns;
  if (tensor.exists()) return tensor.matrix(rows, columns);
  return nn::generated(rows, columns, [=](int64_t row, int64_t column) {
    const float value = usual[row * columns + column];
    return rounds ? to_float(to_bf16(value)) : value;
  });
}

Weight bind_speaker_codes(const Source& source, int64_t width, int64_t speakers) {
  if (source.is_gguf()) return (source.weights / "a.fusion.spk_kernel").matrix(width, speakers);
  const double scale = source.settings.real("pe_encoder_config.spk_kernel_scale", 1);
  return nn::generated(width, speakers, [=](int64_t i, int64_t speaker) {
    const double angle =
        static_cast<double>(speaker) *
        std::pow(1e4, -static_cast<double>(i - i % 2) / static_cast<double>(width));
    return scale * (i % 2 == 0 ? std::sin(angle) : std::cos(angle));
  });
}

class NemotronTranscribe : public AudioFamily {
 public:
  explicit NemotronTranscribe(const Source& source)
      : bins_(source.tower.integer(source.key({"num_mel_bins", "asr_config.num_mel_bins"}), 1, 512,
                                   128)),
        words_(source.weights / Name{"a", "perception.encoder.asr_encoder"}, read_words(source),
               bins_),
        diarizer_(source.weights / Name{"a.spk", "perception.encoder.diarization_model"},
                  read_speakers(source), bins_) {
    const int width = words_.settings.width;
    const nn::Binder fusion = source.weights / Name{"a.fusion", "perception.encoder"};
    word_norm_ = {fusion / "asr_norm", width, nn::kTorchEpsilon};
    speaker_norm_ = {fusion / Name{"spk_norm", "diar_norm"}, diarizer_.speakers(),
                     nn::kTorchEpsilon};
    speaker_codes_ = nn::Linear(bind_speaker_codes(source, width, diarizer_.speakers()));
    projection_ = {source.weights / Name{"mm.a.fc", "perception.proj"}, width};

    const Settings extractor = source.with_optional_processor().processor();
    require_nemo_features(extractor, bins_);
    const bool rounds = extractor.text("mel_filters_dtype", "") == "bfloat16";
    if (!rounds) require_text(extractor, "mel_filters_dtype", "float32");
    const nn::Binder tables = source.weights / Name{"a", "perception.preprocessor.featurizer"};
    filters_ = bind_table(tables / Name{"mel_filters", "fb"}, media::nemo_filters(bins_),
                          media::kNemoFrequencies, rounds);
    window_ = bind_table(tables / "window", media::nemo_window(), kWindow, rounds);
  }

  Traits traits() const override { return {projection_.outputs(), "<|audio|>"}; }

  AudioWindows windows_of(int64_t samples) const override {
    const int64_t frames = samples / media::kHop;
    if (frames < 2) return {};
    if (frames > int64_t{kChunkRows} * kStack)
      fail(Fault::kInput, "this model's speakers are followed for 40 seconds at most; split it");
    // The reference has a last frame of zeros, which may begin a row that no other attends to.
    const int length = round_up(static_cast<int>(frames) + 1, kStack);
    return {{.piece = {{length, 1}, ceil_div(frames, int64_t{kStack})}, .samples = {0, samples}}};
  }

  /// Each frame twice: standardised for the words, and as it is for the speakers.
  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    const media::Spectrogram levels =
        media::nemo_levels(samples, filters_->values(), window_->values(), threads);
    const media::Spectrogram even = media::standardised(levels);
    media::Spectrogram both{2 * bins_};
    for (int64_t frame = 0; frame < levels.frames(); ++frame) {
      for (const media::Spectrogram* part : {&even, &levels})
        std::copy_n(&part->values[frame * bins_], bins_, std::back_inserter(both.values));
    }
    return cut_into(windows, std::move(both));
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{static_cast<int>(piece.valid), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value frames =
        graph.patches({.pieces = nn::sizes_of(pieces), .side = 1, .channels = 2 * bins_});
    Grids lengths;
    auto segments = std::make_shared<std::vector<graph::Segment>>();
    int64_t first = 0;
    for (const Piece& piece : pieces) {
      lengths.push_back({piece.size.width / kStack, 1});
      segments->push_back({{first, lengths.back().width}, {first, piece.valid}});
      first += lengths.back().width;
    }
    const Value words = word_norm_(words_(slice(frames, 0, bins_), lengths, segments));
    const Value speakers = speaker_norm_(diarizer_(slice(frames, bins_, bins_), lengths, segments));
    return projection_(
        nn::with_lengths(words + speaker_codes_(speakers), lengths, nn::valid_lengths(pieces)));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("nemotron_transcribe", words_.settings);
    gguf.set("num_mel_bins", bins_);
    gguf.set("subsampling_factor", kStack);
    gguf.set("rope_dims", 2 * words_.turning);
    gguf.set("spk.block_count", diarizer_.settings().depth);
    gguf.set("spk.head_count", diarizer_.settings().heads);
    const Weight& codes = speaker_codes_.affine.weight;
    gguf.put("a.fusion.spk_kernel", {{codes->rows, codes->columns}, codes});
    gguf.put("a.mel_filters", {{bins_, media::kNemoFrequencies}, filters_});
    gguf.put("a.window", {{kWindow}, window_});
  }

 private:
  int bins_;
  Encoder words_;
  Diarizer diarizer_;
  nn::Norm word_norm_;
  nn::Norm speaker_norm_;
  nn::Linear speaker_codes_;
  nn::Linear projection_;
  Weight filters_;
  Weight window_;
};

}  // namespace

extern const Entry kNemotronTranscribe =
    entry<NemotronTranscribe>("nemotron-transcribe", [](const Source& source) {
      return source.is_projector("nemotron_transcribe") ||
             source.has_architecture("Nemotron3_5Transcribe");
    });

}  // namespace percepta::families
