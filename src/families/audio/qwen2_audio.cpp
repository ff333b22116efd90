// Qwen2-Audio (Chu et al., 2024): Whisper over the first 30 seconds, 25 rows a second, and one
// layer.
#include "families/parts/whisper_encoder.h"

namespace percepta::families::qwen2_audio {
namespace {

class Qwen2Audio : public AudioFamily {
 public:
  explicit Qwen2Audio(const Source& source)
      : tower_(source, "audio_tower"),
        projection_(source.weights / Name{"mm.a.fc", "multi_modal_projector.linear"},
                    tower_.width()) {}

  Traits traits() const override {
    return {projection_.outputs(), "<|AUDIO|>", {"<|audio_bos|>", "<|audio_eos|>"}};
  }
  AudioWindows windows_of(int64_t samples) const override {
    return whisper::masked_windows(samples, 1);
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return tower_.log_mel_of_each(samples, windows, threads);
  }

  PieceRows rows_of(const Piece& piece) const override { return whisper::Encoder::pairs_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override {
    return projection_(tower_.pairs(graph, pieces));
  }

  void export_to(Export& gguf) const override { tower_.export_to(gguf, "qwen2a"); }

 private:
  whisper::Encoder tower_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry = entry<Qwen2Audio>("qwen2-audio", [](const Source& source) {
  return source.is_projector("qwen2a") || source.is_checkpoint("qwen2_audio");
});

}  // namespace percepta::families::qwen2_audio
