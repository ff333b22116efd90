// Voxtral (Mistral AI, 2025): Whisper over whole windows, four positions to a row, and two layers.
#include "families/common/whisper_tower.h"

namespace percepta::families {
namespace {

class Voxtral : public WhisperPattern {
 public:
  explicit Voxtral(const Source& source) : WhisperPattern(source, "audio_tower") {
    const std::string key = source.key({"projector.stack_factor", "intermediate_size"});
    stack_ = source.is_gguf() ? source.tower.count(key, 4)
                              : source.tower.count(key, 5120) / static_cast<int>(width());
    if (stack_ == 0 || kPositions % stack_ != 0)
      source.tower.reject(key, "the positions of a row must divide those of a window");
    const nn::Binder projector = source.weights / Name{"mm.a.mlp", "multi_modal_projector"};
    mlp_ = nn::Mlp::plain(
        projector / Name{"1", "linear_1"}, projector / Name{"2", "linear_2"}, stack_ * width(),
        read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
        Bias::kIfPresent);
  }

  Traits traits() const override { return {mlp_.outputs(), "[AUDIO]"}; }
  Windows cut(int64_t samples) const override { return full_windows(samples); }

  media::Prepared listen(std::span<const float> samples, const Windows& windows,
                         int threads) const override {
    return listen_to_whole(samples, windows.back().samples.end(), windows, threads);
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {{kPositions / stack_, 1}}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    return mlp_(reshape(last_norm()(encode(graph, pieces)), stack_ * width()));
  }

  void lay_out(Layout& layout) const override {
    layout.add_text("[BEGIN_AUDIO]");
    layout.add_all_pieces();
  }

  void describe(Export& gguf) const override {
    describe_as("voxtral", gguf);
    gguf.set("projector.stack_factor", stack_);
  }

 private:
  int stack_;
  nn::Mlp mlp_;
};

}  // namespace

extern const Entry kVoxtral =
    entry<Voxtral>("voxtral", [](const Source& source) { return source.type == "voxtral"; });

}  // namespace percepta::families
