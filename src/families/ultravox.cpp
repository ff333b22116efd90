// Ultravox 0.5 and later (Fixie, 2025): Whisper at the recording's true length, several positions
// to a row, and a gated projector.
#include <algorithm>

#include "base/numbers.h"
#include "families/common/whisper_tower.h"

namespace percepta::families {
namespace {

constexpr float kEpsilon = 1e-6F;

int64_t padded_length(int64_t samples) {
  return std::max<int64_t>(round_up(samples, media::kHop), int64_t{2} * media::kHop);
}

class Ultravox : public WhisperPattern {
 public:
  explicit Ultravox(const Source& source)
      : WhisperPattern(source, ""),
        stack_(source.tower.integer("projector.stack_factor", 1, 64, 8)) {
    const nn::Binder projector = source.weights / "mm.a";
    const int64_t inner = (projector / "mlp.2.weight").axis(-1);
    const nn::Linear both(projector / "mlp.1", 2 * inner, stack_ * width(), Bias::kIfPresent);
    first_norm_ = nn::rms_norm(projector / "norm_pre", stack_ * width(), kEpsilon);
    up_ = both.part({0, inner});
    gate_ = both.part({inner, inner});
    second_norm_ = nn::rms_norm(projector / "norm_mid", inner, kEpsilon);
    down_ = {projector / "mlp.2", inner, Bias::kIfPresent};
  }

  Traits traits() const override { return {down_.outputs(), "<|audio|>"}; }

  /// After the first window the reference pads and masks. Masked positions still complete the last
  /// row, so those are computed too.
  Windows cut(int64_t samples) const override {
    Windows windows;
    for (int64_t first = 0; first < samples; first += kWindowSamples) {
      const graph::Range range{first, std::min(kWindowSamples, samples - first)};
      const int valid = positions_in(range);
      const int frames = first == 0 ? static_cast<int>(padded_length(range.size) / media::kHop)
                                    : frames_for(round_up(valid, stack_));
      windows.push_back({{{frames, 1}, valid}, range});
    }
    return windows;
  }

  media::Prepared listen(std::span<const float> samples, const Windows& windows,
                         int threads) const override {
    return listen_to_whole(samples, padded_length(std::ssize(samples)), windows, threads);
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
    Value x = nn::with_lengths(last_norm()(encode(graph, pieces, computed)), computed, stacked);
    x = first_norm_(reshape(x, stack_ * width()));
    return down_(second_norm_(activate(gate_(x), Activation::kSilu) * up_(x)));
  }

 private:
  int stack_;
  nn::Norm first_norm_;
  nn::Linear up_;
  nn::Linear gate_;
  nn::Norm second_norm_;
  nn::Linear down_;
};

}  // namespace

extern const Entry kUltravox = entry<Ultravox>(
    "ultravox", [](const Source& source) { return source.is_projector("ultravox"); });

}  // namespace percepta::families
