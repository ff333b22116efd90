// The sound of dots3-note (2026): Qwen3-ASR's convolutions and Llama's blocks, over each minute.
#include "base/numbers.h"
#include "families/parts/spectrogram_stem.h"
#include "families/parts/whisper_encoder.h"

namespace percepta::families::dots3_note_audio {
namespace {

constexpr int kSeconds = 60;
constexpr int64_t kWindowSamples = int64_t{kSeconds} * media::kMelSampleRate;
constexpr int kShrink = SpectrogramStem::kShrink;

nn::TransformerSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{.width = 1280,
                                       .heads = 20,
                                       .depth = 32,
                                       .activation = Activation::kSilu,
                                       .norm = NormKind::kRms,
                                       .gated = true,
                                       .head_order = nn::first_half_turns};
  const Settings& tower = source.tower;
  require_reals(tower, "rope_parameters.partial_rotary_factor", {0.5});
  require_flag(tower, "use_causal", false);
  require_integer(tower, "merge_factor", 1);
  for (const Settings& file : {tower, source.processor()})
    require_integer(file, "chunk_seconds", kSeconds);
  if (!tower.has("whisper_config")) return read_transformer(source, blocks);
  return read_transformer(source.with_tower(tower.section("whisper_config")), blocks,
                          {"d_model", "encoder_attention_heads", "encoder_layers"});
}

int read_bins(const Source& source) {
  const Settings& tower = source.tower;
  const int bins = whisper::read_bins(
      tower.has("whisper_config") ? source.with_tower(tower.section("whisper_config")) : source,
      kSeconds);
  require_integer(tower, "feature_size", bins);
  return bins;
}

class Dots3NoteAudio : public AudioFamily {
 public:
  explicit Dots3NoteAudio(const Source& source)
      : Dots3NoteAudio(source,
                       source.weights / Name{"a", "audio_encoder.dots_encoder.speech_encoder"}) {}

  Traits traits() const override {
    return {mlp_.outputs(), "<|audio_comp_pad|>", {"<|audio_comp_start|>", "<|audio_comp_end|>"}};
  }

  /// A piece has the frames of every row begun, and those that are whole are valid.
  AudioWindows windows_of(int64_t samples) const override {
    AudioWindows windows;
    for (int64_t first = 0; first < samples; first += kWindowSamples) {
      const auto length = static_cast<int>(std::min(kWindowSamples, samples - first));
      const int frames = round_up(ceil_div(length, media::kHop), kShrink);
      windows.push_back({.piece = {{frames, 1}, length / media::kHop}, .samples = {first, length}});
    }
    return windows;
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    media::Spectrogram whole{stem_.bins()};
    for (const auto& [piece, range] : windows) {
      const media::Spectrogram part = media::whisper_log_mel(
          samples.subspan(range.begin, range.size), kWindowSamples, stem_.bins(), threads);
      whole.values.insert(whole.values.end(), part.values.begin(), part.values.end());
    }
    return cut_into(windows, std::move(whole));
  }

  PieceRows rows_of(const Piece& piece) const override { return {{piece.size.width / kShrink, 1}}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value frames =
        graph.patches({.pieces = nn::sizes_of(pieces), .side = 1, .channels = stem_.bins()});
    Grids heard;
    Grids lengths;
    std::vector<int32_t> rows;
    int32_t first = 1;  // After a row of zeros, which serves for one that has no whole frame.
    for (const Piece& piece : pieces) {
      const auto valid = static_cast<int>(piece.valid);
      heard.push_back({std::max(valid, 1), 1});
      lengths.push_back(rows_of(piece).grid);
      for (int row = 0; row < lengths.back().width; ++row)
        rows.push_back(row * kShrink < valid ? first + row : 0);
      first += ceil_div(heard.back().width, kShrink);
    }
    const std::array sources{graph.constant(zeros_),
                             stem_(nn::with_lengths(frames, nn::sizes_of(pieces), heard), heard)};
    const int head = settings_.head_width();
    const Value x = blocks_(
        gather(sources, std::move(rows)),
        {nn::each_alone(lengths), nn::rotations_along(lengths, head, head / 4, rotary_base_)});
    return mlp_(adapter_norm_(last_norm_(x)));
  }

  void export_to(Export& gguf) const override {
    for (int block = 0; block < settings_.depth; ++block) {
      for (const char* ending : {"weight", "bias"}) {
        Export::Tensor& up = gguf.at(fmt::format("a.blk.{}.ffn_up.{}", block, ending));
        const int64_t inner = up.shape[0] /= 2;
        gguf.put(fmt::format("a.blk.{}.ffn_gate.{}", block, ending),
                 {up.shape, nn::rows_of(up.values, {0, inner}), up.use});
        up.values = nn::rows_of(up.values, {inner, inner});
      }
    }
    gguf.begin("dots3note_a", settings_);
    stem_.export_to(gguf);
  }

 private:
  Dots3NoteAudio(const Source& source, const nn::Binder& tower)
      : settings_(read_settings(source)),
        rotary_base_(read_rotary(source, settings_).base),
        stem_(tower, read_bins(source), settings_.width),
        zeros_(nn::filled(1, settings_.width, 0)) {
    nn::BlockNames names = whisper::block_names();
    names.gate = "";
    blocks_ = {tower / Name{"blk", "layers"}, settings_, names};
    last_norm_ =
        nn::rms_norm(tower / Name{"post_ln", "layer_norm"}, settings_.width, settings_.epsilon);
    const nn::Binder adapter = source.weights / Name{"mm.a", "audio_encoder.audio_adapter.proj"};
    adapter_norm_ = {adapter / Name{"norm_pre", "0"}, settings_.width, nn::kTorchEpsilon};
    mlp_ =
        nn::Mlp::plain(adapter / Name{"mlp.1", "1"}, adapter / Name{"mlp.3", "3"}, settings_.width);
  }

  nn::TransformerSettings settings_;
  double rotary_base_;
  SpectrogramStem stem_;
  Weight zeros_;
  nn::Blocks blocks_;
  nn::Norm last_norm_;
  nn::Norm adapter_norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<Dots3NoteAudio>("dots3-note-audio", [](const Source& source) {
  return source.declares("dots3note_a", "dots3_note");
});

}  // namespace percepta::families::dots3_note_audio
