// Nemotron 3.5 Transcribe (NVIDIA, 2026): one transformer hears the words, and a second who is
// speaking. A row for every 80 ms has both.
#include <cmath>

#include "base/numbers.h"
#include "families/parts/speaker_cache.h"
#include "families/parts/tower_settings.h"
#include "nn/convolution.h"

namespace percepta::families::nemotron_transcribe {
namespace {

constexpr int kStack = 8;
constexpr int kRowSamples = kStack * media::kHop;
/// Both transformers take a recording in chunks, with some rows of context on either side.
constexpr int kChunkRows = 500;
constexpr int kContextRows = 50;
constexpr int kWindow = 400;

Value rows_given(Graph& graph, Pieces pieces, int64_t width) {
  return graph.patches(
      {.pieces = nn::sizes_of(pieces), .side = 1, .channels = static_cast<int>(width)});
}

FloatView view_of(std::span<const float> rows, int64_t width) {
  return {rows.data(), width, {static_cast<int>(std::ssize(rows) / width), 1}, 0, width, 1};
}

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

  /// The rows that only fill a piece up are no keys.
  Value operator()(Value embeddings, Pieces pieces) const {
    auto segments = std::make_shared<std::vector<graph::Segment>>();
    int64_t first = 0;
    for (const Piece& piece : pieces) {
      segments->push_back({{first, piece.size.width}, {first, piece.valid}});
      first += piece.size.width;
    }
    return post_norm(
        blocks(pre_norm(embeddings),
               {segments,
                nn::rotations_along(nn::sizes_of(pieces), settings.head_width(), turning, 10000)}));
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
  const Settings chunks = source.tower.section("diarization_config");
  const Settings cache = chunks.section("streaming_config");
  require_integer(chunks, "chunk_length", kChunkRows);
  require_integer(chunks, "chunk_left_context", kContextRows);
  require_integer(chunks, "chunk_right_context", kContextRows);
  require_integer(chunks, "fifo_length", SpeakerCache::kLatest);
  chunks.integer("speaker_cache_update_period", 0, kChunkRows - SpeakerCache::kLatest, 0);
  require_integer(cache, "speaker_cache_length", SpeakerCache::kLength);
  require_integer(cache, "speaker_cache_silence_frames_per_speaker", 1);
  for (const auto& [key, value] : {std::pair("prediction_score_threshold", 0.25),
                                   {"latest_frames_score_boost", 0.05},
                                   {"min_positive_scores_rate", 0.5},
                                   {"strong_boost_rate", 0.75},
                                   {"weak_boost_rate", 1.5}})
    require_reals(cache, key, {value});
  require_reals(source.tower, "speaker_activity_threshold", {0.5});
  nn::TransformerSettings settings =
      read_encoder(source, "diarization_config.audio_config", {512, 8, 31}, 1);
  if (!source.is_gguf()) return settings;
  settings.width = static_cast<int>(
      std::min<int64_t>((source.weights / "a.spk.pre_ln.weight").axis(0), Settings::kMaxCount));
  settings.heads = source.tower.count("spk.head_count");
  settings.depth = source.tower.integer("spk.block_count", 1, 1024);
  if (settings.width % (2 * settings.heads) != 0)
    source.tower.reject("spk.head_count", "it does not match the model's width");
  return settings;
}

/// A linear by itself.
struct Embedder : Network {
  const nn::Linear& linear;

  explicit Embedder(const nn::Linear& projection) : linear(projection) {}

  Traits traits() const override { return {linear.outputs()}; }
  PieceRows rows_of(const Piece& piece) const override { return {piece.size}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return linear(rows_given(graph, pieces, linear.affine.weight->columns));
  }
};

/// From embeddings to the chance that each speaker is speaking in each.
class Diarizer : public Network {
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
    silence_ = (head / Name{"sil_emb", "learnable_sil_emb"}).vector(settings.width);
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

  const Network& embedder() const { return embedder_; }
  SpeakerCache empty_cache() const { return {silence_->values(), static_cast<int>(speakers())}; }

  Traits traits() const override { return {speakers()}; }
  PieceRows rows_of(const Piece& piece) const override { return {piece.size}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    Value x = projection_(encoder_(rows_given(graph, pieces, settings().width), pieces));
    x = upsampler_({x, nn::sizes_of(pieces)}).values;
    x = mlp_(reshape(activate(x, Activation::kRelu), projection_.outputs()));
    const auto count = static_cast<int>(x.rows());
    return nn::average_pool(activate(x, Activation::kSigmoid), {{count, 1}}, {count / kStack, 1});
  }

 private:
  Encoder encoder_;
  nn::Linear projection_;
  nn::Convolution upsampler_;
  nn::Mlp mlp_;
  Weight silence_;
  Embedder embedder_{encoder_.projection};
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
    const int64_t valid = ceil_div(frames, int64_t{kStack});
    // The reference has a last frame of zeros, which may begin a row that no other attends to.
    const int64_t rows = frames / kStack + 1;
    AudioWindows windows;
    for (int64_t chunk = 0; chunk < valid; chunk += kChunkRows) {
      const int64_t first = std::max<int64_t>(chunk - kContextRows, 0);
      const int64_t end = std::min(chunk + kChunkRows + kContextRows, rows);
      const int64_t last_sample = end < rows ? end * kRowSamples : samples;
      windows.push_back({{{static_cast<int>(end - first), 1}, std::min(end, valid) - first},
                         {first * kRowSamples, last_sample - first * kRowSamples}});
    }
    return windows;
  }

  /// Each row has its frames twice: standardised for the words, and as they are for the speakers.
  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    const media::Spectrogram levels =
        media::nemo_levels(samples, filters_->values(), window_->values(), threads);
    const media::Spectrogram even = media::standardised(levels);
    const int64_t stacked = stacked_bins();
    const int64_t count = std::ssize(levels.values);
    media::Spectrogram both{static_cast<int>(2 * stacked),
                            std::vector<float>(2 * round_up(count, stacked))};
    for (int64_t first = 0; first < count; first += stacked) {
      const int64_t length = std::min(stacked, count - first);
      std::copy_n(&even.values[first], length, &both.values[2 * first]);
      std::copy_n(&levels.values[first], length, &both.values[2 * first + stacked]);
    }
    return cut_into(windows, std::move(both), kRowSamples);
  }

  /// Who speaks in a chunk depends on the frames that were kept of the earlier ones. In the result,
  /// each row has its standardised frames, and then a 1 for each speaker who is heard.
  std::optional<media::Prepared> run_first_stage(Pieces pieces, std::span<const PieceData> data,
                                                 const Evaluate& evaluate) const override {
    const int64_t width = diarizer_.settings().width;
    const int64_t speakers = diarizer_.speakers();
    SpeakerCache cache = diarizer_.empty_cache();
    media::Prepared result;
    for (size_t i = 0; i < pieces.size(); ++i) {
      const FloatView frames = std::get<FloatView>(data[i]);
      FloatView levels = frames;
      levels.data += stacked_bins();
      levels.channels -= stacked_bins();
      const std::vector<float> embeddings = evaluate(diarizer_.embedder(), pieces[i], levels);
      std::vector<float> all = cache.context();
      const int64_t kept = std::ssize(all) / width;
      all.insert(all.end(), embeddings.begin(), embeddings.end());
      const FloatView view = view_of(all, width);
      const std::vector<float> chances =
          evaluate(diarizer_, {view.size, kept + pieces[i].valid}, view);

      std::vector<float>& rows = result.floats.emplace_back();
      for (int64_t row = 0; row < frames.size.width; ++row) {
        std::copy_n(frames.data + row * frames.pixel_stride, stacked_bins(),
                    std::back_inserter(rows));
        for (const float chance : std::span(chances).subspan((kept + row) * speakers, speakers))
          rows.push_back(chance > 0.5F ? 1 : 0);
      }
      result.pieces.emplace_back(view_of(rows, stacked_bins() + speakers));
      if (i + 1 == pieces.size()) break;
      const int64_t first = kept + context_before(i);
      cache.add(chances, std::span(all).subspan(first * width, kChunkRows * width),
                std::span(chances).subspan(first * speakers, kChunkRows * speakers));
    }
    return result;
  }

  std::vector<std::pair<const Network*, Piece>> first_stage_runs(Pieces pieces) const override {
    std::vector<std::pair<const Network*, Piece>> runs;
    for (const Piece& piece : pieces) {
      const int kept = runs.empty() ? 0 : SpeakerCache::kLength + SpeakerCache::kLatest;
      runs.emplace_back(&diarizer_.embedder(), piece);
      runs.emplace_back(&diarizer_, Piece{{kept + piece.size.width, 1}, kept + piece.valid});
    }
    return runs;
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{static_cast<int>(piece.valid), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value given = rows_given(graph, pieces, stacked_bins() + diarizer_.speakers());
    const Value words = words_(words_.projection(slice(given, 0, stacked_bins())), pieces);
    const Value speakers = speaker_norm_(slice(given, stacked_bins(), diarizer_.speakers()));
    return projection_(nn::with_lengths(word_norm_(words) + speaker_codes_(speakers),
                                        nn::sizes_of(pieces), nn::valid_lengths(pieces)));
  }

  void lay_out(PromptLayout& layout, const TokenLimits& /*limits*/) const override {
    for (int piece = 0; piece < layout.piece_count(); ++piece) {
      const int first = context_before(piece);
      layout.add_cells(piece, {first, 0},
                       std::min(layout.pieces()[piece].grid.width - first, kChunkRows));
    }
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
  static int context_before(size_t chunk) { return chunk > 0 ? kContextRows : 0; }
  int64_t stacked_bins() const { return int64_t{kStack} * bins_; }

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

extern const Entry kEntry =
    entry<NemotronTranscribe>("nemotron-transcribe", [](const Source& source) {
      return source.is_projector("nemotron_transcribe") ||
             source.has_architecture("Nemotron3_5Transcribe");
    });

}  // namespace percepta::families::nemotron_transcribe
