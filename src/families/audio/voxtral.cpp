// Voxtral (Mistral AI, 2025): Whisper over whole windows, four positions to a row, and two layers.
#include "families/parts/whisper_encoder.h"

namespace percepta::families::voxtral {
namespace {

class Voxtral : public AudioFamily {
 public:
  explicit Voxtral(const Source& source) : tower_(source, "audio_tower") {
    const std::string key = source.key({"projector.stack_factor", "intermediate_size"});
    stack_ = source.is_gguf() ? source.tower.count(key, 4)
                              : source.tower.count(key, 5120) / static_cast<int>(tower_.width());
    if (stack_ == 0 || whisper::kPositions % stack_ != 0)
      source.tower.reject(key, "the positions of a row must divide those of a window");
    const nn::Binder projector = source.weights / Name{"mm.a.mlp", "multi_modal_projector"};
    mlp_ =
        nn::Mlp::plain(projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"},
                       stack_ * tower_.width(),
                       read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
                       Bias::kIfPresent);
  }

  Traits traits() const override {
    return {mlp_.outputs(), "[AUDIO]", {.before = "[BEGIN_AUDIO]"}};
  }
  AudioWindows windows_of(int64_t samples) const override { return whisper::full_windows(samples); }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return tower_.log_mel_of_whole(samples, windows.back().samples.end(), windows, threads);
  }

  PieceRows rows_of(const Piece& /*piece*/) const override {
    return {{whisper::kPositions / stack_, 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(reshape(tower_(graph, pieces), stack_ * tower_.width()));
  }

  void export_to(Export& gguf) const override {
    tower_.export_to(gguf, "voxtral");
    gguf.set("projector.stack_factor", stack_);
  }

 private:
  whisper::Encoder tower_;
  int stack_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kEntry =
    entry<Voxtral>("voxtral", [](const Source& source) { return source.type == "voxtral"; });

}  // namespace percepta::families::voxtral
