// Whisper's encoder by itself (Radford et al., 2022): 1500 rows for every 30 seconds begun.
#include "families/parts/whisper_encoder.h"

namespace percepta::families::whisper {
namespace {

class Whisper : public AudioFamily {
 public:
  explicit Whisper(const Source& source) : tower_(source, "encoder") {}

  Traits traits() const override { return {tower_.width()}; }
  AudioWindows windows_of(int64_t samples) const override { return whisper::full_windows(samples); }

  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const override {
    return tower_.log_mel_of_each(samples, windows, threads);
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {{whisper::kPositions, 1}}; }
  Value forward(Graph& graph, Pieces pieces) const override { return tower_(graph, pieces); }

 private:
  whisper::Encoder tower_;
};

}  // namespace

extern const Entry kEntry =
    entry<Whisper>("whisper", [](const Source& source) { return source.is_checkpoint("whisper"); });

}  // namespace percepta::families::whisper
