// LFM2-Audio (Liquid AI, 2025): a FastConformer, and two layers.
#include "families/parts/fast_conformer.h"
#include "families/parts/tower_settings.h"

namespace percepta::families::lfm2_audio {
namespace {

FastConformer::Settings read_settings(const Source& source) {
  FastConformer::Settings settings{read_transformer(source, {.epsilon = nn::kTorchEpsilon}),
                                   source.tower.integer("num_mel_bins", 1, 512, 128)};
  settings.activation = Activation::kSilu;
  return settings;
}

class Lfm2Audio : public AudioFamily {
 public:
  explicit Lfm2Audio(const Source& source)
      : tower_(source.weights / "a", read_settings(source)),
        norm_(source.weights / "mm.a.mlp.0", tower_.settings().width, nn::kTorchEpsilon),
        mlp_(nn::Mlp::plain(source.weights / "mm.a.mlp.1", source.weights / "mm.a.mlp.3",
                            tower_.settings().width)) {
    // Despite their names, these are for generating speech.
    for (const char* name : {"position_embd", "position_embd_norm", "embd_to_logits"})
      (source.weights / "a" / name).ignore();
  }

  Traits traits() const override { return {mlp_.outputs()}; }
  AudioWindows windows_of(int64_t samples) const override { return tower_.windows_of(samples); }
  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return tower_.log_mel(samples, windows, threads);
  }
  PieceRows rows_of(const Piece& piece) const override { return tower_.rows_of(piece); }
  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(norm_(tower_(graph, pieces)));
  }

 private:
  FastConformer tower_;
  nn::Norm norm_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry = entry<Lfm2Audio>(
    "lfm2-audio", [](const Source& source) { return source.is_projector("lfm2a"); });

}  // namespace percepta::families::lfm2_audio
