// Audio Flamingo 3 and the first Music Flamingo (NVIDIA, 2025): Qwen2-Audio's tower over up to ten
// minutes, and two layers.
#include "families/parts/whisper_encoder.h"

namespace percepta::families::music_flamingo {
namespace {

class MusicFlamingo : public AudioFamily {
 public:
  explicit MusicFlamingo(const Source& source) : tower_(source, "audio_tower") {
    const nn::Binder projector = source.weights / Name{"mm.a.mlp", "multi_modal_projector"};
    mlp_ = nn::Mlp::plain(
        projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"}, tower_.width(),
        read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
        source.settings.flag("projector_bias", true) ? Bias::kRequired : Bias::kIfPresent);
  }

  Traits traits() const override { return {mlp_.outputs(), "<sound>"}; }
  AudioWindows windows_of(int64_t samples) const override {
    return whisper::masked_windows(samples, 20);
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return tower_.log_mel_of_each(samples, windows, threads);
  }

  PieceRows rows_of(const Piece& piece) const override { return whisper::Encoder::pairs_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(tower_.pairs(graph, pieces));
  }

  void export_to(Export& gguf) const override { tower_.export_to(gguf, "musicflamingo"); }

 private:
  whisper::Encoder tower_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<MusicFlamingo>("music-flamingo", [](const Source& source) {
  return source.is_projector("musicflamingo") || source.is_checkpoint("audioflamingo3");
});

}  // namespace percepta::families::music_flamingo
