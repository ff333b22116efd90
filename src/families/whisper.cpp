// Whisper's encoder by itself (Radford et al., 2022): 1500 rows for every 30 seconds begun.
#include "families/common/whisper_tower.h"

namespace percepta::families {
namespace {

class Whisper : public WhisperPattern {
 public:
  explicit Whisper(const Source& source) : WhisperPattern(source, "encoder") {}

  Traits traits() const override { return {width()}; }
  Windows cut(int64_t samples) const override { return full_windows(samples); }

  media::Prepared listen(std::span<const float> samples, const Windows& windows,
                         int threads) const override {
    return listen_to_each(samples, windows, threads);
  }

  PieceRows rows_of(const Piece& /*piece*/) const override { return {{kPositions, 1}}; }
  Value forward(Graph& graph, Pieces pieces) const override {
    return last_norm()(encode(graph, pieces));
  }
};

}  // namespace

extern const Entry kWhisper =
    entry<Whisper>("whisper", [](const Source& source) { return source.is_checkpoint("whisper"); });

}  // namespace percepta::families
