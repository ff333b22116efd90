// Audio Flamingo 3 and the first Music Flamingo (NVIDIA, 2025): Qwen2-Audio's tower over up to ten
// minutes, and two layers.
#include "families/common/whisper_tower.h"

namespace percepta::families {
namespace {

class MusicFlamingo : public PairedWhisper {
 public:
  explicit MusicFlamingo(const Source& source) : PairedWhisper(source, 20) {
    const nn::Binder projector = source.weights / Name{"mm.a.mlp", "multi_modal_projector"};
    mlp_ = nn::Mlp::plain(
        projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"}, width(),
        read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
        source.settings.flag("projector_bias", true) ? Bias::kRequired : Bias::kIfPresent);
  }

  Traits traits() const override { return {mlp_.outputs(), "<sound>"}; }
  Value forward(Graph& graph, Pieces pieces) const override { return mlp_(pairs(graph, pieces)); }

  void describe(Export& gguf) const override { describe_as("musicflamingo", gguf); }

 private:
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kMusicFlamingo =
    entry<MusicFlamingo>("music-flamingo", [](const Source& source) {
      return source.is_projector("musicflamingo") || source.is_checkpoint("audioflamingo3");
    });

}  // namespace percepta::families
