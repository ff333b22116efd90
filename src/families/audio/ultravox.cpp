// Ultravox 0.5 and later (Fixie, 2025): Whisper at the recording's true length, several positions
// to a row, and a gated projector.
#include <algorithm>

#include "base/numbers.h"
#include "families/parts/whisper_encoder.h"

namespace percepta::families::ultravox {
namespace {

constexpr float kEpsilon = 1e-6F;

int64_t padded_length(int64_t samples) {
  return std::max<int64_t>(round_up(samples, media::kHop), int64_t{2} * media::kHop);
}

class Ultravox : public AudioFamily {
 public:
  explicit Ultravox(const Source& source)
      : tower_(source, ""), stack_(source.tower.integer("projector.stack_factor", 1, 64, 8)) {
    const nn::Binder projector = source.weights / "mm.a";
    const int64_t inner = (projector / "mlp.2.weight").axis(-1);
    const nn::Linear both(projector / "mlp.1", 2 * inner, stack_ * tower_.width(),
                          Bias::kIfPresent);
    first_norm_ = nn::rms_norm(projector / "norm_pre", stack_ * tower_.width(), kEpsilon);
    up_ = both.part({0, inner});
    gate_ = both.part({inner, inner});
    second_norm_ = nn::rms_norm(projector / "norm_mid", inner, kEpsilon);
    down_ = {projector / "mlp.2", inner, Bias::kIfPresent};
  }

  Traits traits() const override { return {down_.outputs(), "<|audio|>"}; }

  /// After the first window the reference pads and masks. Masked positions still complete the last
  /// row, so those are computed too.
  AudioWindows windows_of(int64_t samples) const override {
    AudioWindows windows;
    for (int64_t first = 0; first < samples; first += whisper::kWindowSamples) {
      const graph::Range range{first, std::min(whisper::kWindowSamples, samples - first)};
      const int valid = whisper::positions_in(range);
      const int frames = first == 0 ? static_cast<int>(padded_length(range.size) / media::kHop)
                                    : whisper::frames_for(round_up(valid, stack_));
      windows.push_back({.piece = {{frames, 1}, valid}, .samples = range});
    }
    return windows;
  }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return tower_.log_mel_of_whole(samples, padded_length(std::ssize(samples)), windows, threads);
  }

  PieceRows rows_of(const Piece& piece) const override {
    return {{static_cast<int>(ceil_div(piece.valid, stack_)), 1}};
  }

  Value forward(Graph& graph, Pieces pieces) const override {
    Grids computed;
    Grids stacked;
    for (const Piece& piece : pieces) {
      stacked.push_back({rows_of(piece).grid.width * stack_, 1});
      computed.push_back({std::min(stacked.back().width, ceil_div(piece.size.width, 2)), 1});
    }
    Value x = nn::with_lengths(tower_(graph, pieces, computed), computed, stacked);
    x = first_norm_(reshape(x, stack_ * tower_.width()));
    return down_(second_norm_(activate(gate_(x), Activation::kSilu) * up_(x)));
  }

 private:
  whisper::Encoder tower_;
  int stack_;
  nn::Norm first_norm_;
  nn::Linear up_;
  nn::Linear gate_;
  nn::Norm second_norm_;
  nn::Linear down_;
};

}  // namespace

extern const Entry kEntry = entry<Ultravox>(
    "ultravox", [](const Source& source) { return source.is_projector("ultravox"); });

}  // namespace percepta::families::ultravox
