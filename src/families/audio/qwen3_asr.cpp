// Qwen3-ASR (Qwen, 2026): convolutions over each second of the spectrogram, then Whisper's blocks
// over each eight seconds. 13 rows a second. Qwen3-Omni has the same tower.
#include "base/numbers.h"
#include "families/parts/spectrogram_stem.h"
#include "families/parts/whisper_encoder.h"

namespace percepta::families::qwen3_asr {
namespace {

constexpr int kChunkFrames = 100;
constexpr int kWindowFrames = 800;
constexpr int kShrink = SpectrogramStem::kShrink;
constexpr int kChunkPositions = ceil_div(kChunkFrames, kShrink);
/// A shorter recording is filled up with silence.
constexpr int64_t kLeastSamples = 8000;

/// It fills up no recording, not even to a whole chunk if there is only one.
bool is_omni(const Source& source) {
  return source.is_gguf() ? source.settings.flag("clip.has_vision_encoder", false)
                          : source.type.starts_with("qwen3_omni_moe");
}

int read_bins(const Source& source) {
  // The extractor's length does not matter, since the enclosing processor never truncates.
  return whisper::read_bins(source, source.processor().count("chunk_length", 30));
}

class Qwen3Asr : public AudioFamily {
 public:
  explicit Qwen3Asr(const Source& source)
      : settings_(whisper::read_settings(source)),
        is_omni_(is_omni(source)),
        stem_(source.weights / Name{"a", "audio_tower"}, read_bins(source), settings_.width),
        positions_(nn::sinusoids(kChunkPositions, settings_.width)) {
    require_integer(source.tower, "n_window", kChunkFrames / 2);
    require_integer(source.tower, "n_window_infer", kWindowFrames);
    require_integer(source.processor(), "min_length", kLeastSamples);
    const nn::Binder tower = source.weights / Name{"a", "audio_tower"};
    (tower / "position_embd").ignore();  // Converters write the same sinusoids.
    blocks_ = {tower / Name{"blk", "layers"}, settings_, whisper::block_names()};
    last_norm_ = {tower / Name{"post_ln", "ln_post"}, settings_.width, settings_.epsilon};
    // Qwen's own checkpoints have the projector inside the tower.
    const std::string projector =
        (tower / "proj1").has_weight() ? "audio_tower.proj" : "multi_modal_projector.linear_";
    mlp_ = nn::Mlp::plain(source.weights / Name{"mm.a.mlp.1", projector + '1'},
                          source.weights / Name{"mm.a.mlp.2", projector + '2'}, settings_.width,
                          settings_.activation);
  }

  Traits traits() const override {
    return {mlp_.outputs(), "<|audio_pad|>", {"<|audio_start|>", "<|audio_end|>"}};
  }

  AudioWindows windows_of(int64_t samples) const override {
    const int64_t all_frames = filled_up(samples) / media::kHop;
    if (all_frames < 2) return {};
    AudioWindows windows;
    for (int64_t first = 0; first < all_frames; first += kWindowFrames) {
      const int frames = static_cast<int>(std::min<int64_t>(kWindowFrames, all_frames - first));
      const int positions =
          frames / kChunkFrames * kChunkPositions + ceil_div(frames % kChunkFrames, kShrink);
      const int64_t begin = first * media::kHop;
      const int64_t end = first + frames < all_frames ? (first + frames) * media::kHop : samples;
      const bool stays_short = is_omni_ && all_frames < kChunkFrames;
      windows.push_back(
          {.piece = {{stays_short ? frames : round_up(frames, kChunkFrames), 1}, positions},
           .samples = {begin, end - begin}});
    }
    return windows;
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    const int64_t length = filled_up(std::ssize(samples));
    return cut_into(windows, media::whisper_log_mel(samples, length, stem_.bins(), threads));
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{static_cast<int>(piece.valid), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Value frames =
        graph.patches({.pieces = nn::sizes_of(pieces), .side = 1, .channels = stem_.bins()});
    Grids chunks;
    Grids whole;
    for (const Piece& piece : pieces) {
      const int length = std::min(piece.size.width, kChunkFrames);
      chunks.insert(chunks.end(), piece.size.width / length, {length, 1});
      whole.push_back({piece.size.width / length * ceil_div(length, kShrink), 1});
    }
    Grids positions = chunks;
    for (Size& length : positions) length.width = ceil_div(length.width, kShrink);
    const Value x = stem_(frames, chunks) + nn::look_up(graph.constant(positions_), positions,
                                                        [](Size, Point cell) { return cell.x; });
    const Grids valid = nn::valid_lengths(pieces);
    return mlp_(last_norm_(blocks_(nn::with_lengths(x, whole, valid), {nn::each_alone(valid)})));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("qwen3a", settings_);
    stem_.export_to(gguf);
    gguf.put("a.position_embd.weight", {{whisper::kPositions, settings_.width},
                                        nn::sinusoids(whisper::kPositions, settings_.width)});
  }

 private:
  int64_t filled_up(int64_t samples) const {
    return is_omni_ ? samples : std::max(samples, kLeastSamples);
  }

  nn::TransformerSettings settings_;
  bool is_omni_;
  SpectrogramStem stem_;
  Weight positions_;
  nn::Blocks blocks_;
  nn::Norm last_norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<Qwen3Asr>("qwen3-asr", [](const Source& source) {
  return source.declares("qwen3a", "qwen3_asr") ||
         (!source.is_gguf() && is_omni(source) && source.is_declared());
});

}  // namespace percepta::families::qwen3_asr
