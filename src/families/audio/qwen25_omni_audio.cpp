// The sound of Qwen2.5-Omni (Qwen, 2025): Qwen2-Audio's layers, over each two seconds by
// themselves.
#include "base/numbers.h"
#include "families/parts/whisper_encoder.h"

namespace percepta::families::qwen25_omni_audio {
namespace {

constexpr int kMostSeconds = 300;
constexpr int64_t kMostSamples = int64_t{kMostSeconds} * media::kMelSampleRate;
constexpr int kWindowPositions = 100;

class Qwen25OmniAudio : public AudioFamily {
 public:
  explicit Qwen25OmniAudio(const Source& source)
      : tower_(source, "audio_tower",
               {.last_norm = "ln_post", .stores_positions = false, .seconds = kMostSeconds}),
        projection_(source.weights / Name{"mm.a.fc", "audio_tower.proj"}, tower_.width()) {
    require_integer(source.tower, "n_window", kWindowPositions);
    (source.weights / "audio_tower.audio_bos_eos_token").ignore();  // The reference never reads it.
  }

  Traits traits() const override {
    return {projection_.outputs(), "<|AUDIO|>", {"<|audio_bos|>", "<|audio_eos|>"}};
  }

  AudioWindows windows_of(int64_t samples) const override {
    constexpr int64_t kStep = int64_t{2} * kWindowPositions * media::kHop;
    const int64_t heard = std::min(samples, kMostSamples);
    AudioWindows windows;
    for (int64_t first = 0; first < heard; first += kStep) {
      const graph::Range range{first, std::min(kStep, heard - first)};
      const int frames = static_cast<int>(ceil_div(range.size, int64_t{media::kHop}));
      if (const int positions = whisper::positions_in(range); positions >= 2) {
        windows.push_back({.piece = {{frames, 1}, positions}, .samples = range});
      } else if (!windows.empty()) {
        windows.back().samples.size += range.size;  // Too little for a row, or for a warning.
      }
    }
    return windows;
  }

  /// The reference pads to five minutes. A window's length of that silence gives the same frames.
  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    const int64_t length =
        std::min<int64_t>(std::ssize(samples) + 4 * int64_t{media::kHop}, kMostSamples);
    return tower_.log_mel_of_whole(samples, length, windows, threads);
  }

  PieceRows rows_of(const Piece& piece) const override { return whisper::Encoder::pairs_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    return projection_(tower_.pairs(graph, pieces));
  }

  void export_to(Export& gguf) const override { tower_.export_to(gguf, "qwen2.5o"); }

 private:
  whisper::Encoder tower_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry = entry<Qwen25OmniAudio>("qwen2.5-omni-audio", [](const Source& source) {
  return source.declares("qwen2.5o", "qwen2_5_omni") ||
         source.declares("qwen2.5o", "qwen2_5_omni_thinker");
});

}  // namespace percepta::families::qwen25_omni_audio
