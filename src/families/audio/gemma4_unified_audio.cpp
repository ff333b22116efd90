// The sound of Gemma 4 12B (Google, 2026): no tower and no spectrogram. Each 40 ms of samples are
// normed and projected.
#include "base/numbers.h"
#include "families/parts/gemma4.h"

namespace percepta::families::gemma4_unified_audio {
namespace {

nn::TransformerSettings read_settings(const Source& source) {
  const Settings& tower = source.tower;
  const int samples = tower.count(source.key({"embedding_length", "audio_embed_dim"}), 640);
  const double epsilon =
      tower.real(source.key({"attention.layer_norm_epsilon", "rms_norm_eps"}), gemma4::kEpsilon);
  require_integer(source.processor(), "audio_samples_per_token", samples);
  require_integer(source.processor(), "sampling_rate", media::kMelSampleRate);
  require_integer(tower, "block_count", 0);
  // The format demands these.
  for (const char* key : {"attention.head_count", "num_mel_bins"}) tower.ignore(key);
  return {
      .width = samples, .epsilon = static_cast<float>(epsilon), .activation = Activation::kNone};
}

class Gemma4UnifiedAudio : public AudioFamily {
 public:
  explicit Gemma4UnifiedAudio(const Source& source)
      : settings_(read_settings(source)), embedder_(source, settings_.width, settings_.epsilon) {}

  Traits traits() const override { return gemma4::sound_traits(embedder_.outputs()); }

  /// No row depends on another, so the windows only bound the memory.
  AudioWindows windows_of(int64_t samples) const override {
    const int64_t step = int64_t{750} * settings_.width;
    AudioWindows windows;
    for (int64_t first = 0; first < samples; first += step) {
      const int64_t length = std::min(step, samples - first);
      const int rows = static_cast<int>(ceil_div(length, int64_t{settings_.width}));
      windows.push_back({.piece = {.size = {rows, 1}}, .samples = {first, length}});
    }
    return windows;
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int /*threads*/) const override {
    media::Spectrogram frames{settings_.width, {samples.begin(), samples.end()}};
    return cut_into(windows, std::move(frames), settings_.width);
  }

  PieceRows rows_of(const Piece& piece) const override { return {piece.size}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    return embedder_(
        graph.patches({.pieces = nn::sizes_of(pieces), .side = 1, .channels = settings_.width}));
  }

  void export_to(Export& gguf) const override {
    gguf.begin("gemma4ua", settings_);
    gguf.set("num_mel_bins", 128);
  }

 private:
  nn::TransformerSettings settings_;
  gemma4::Embedder embedder_;
};

}  // namespace

extern const Entry kEntry = entry<Gemma4UnifiedAudio>(
    "gemma4-unified-audio",
    [](const Source& source) { return source.declares("gemma4ua", "gemma4_unified"); });

}  // namespace percepta::families::gemma4_unified_audio
