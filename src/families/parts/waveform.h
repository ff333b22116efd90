// What the towers that convolve a recording's samples causally have in common.
#pragma once

#include "families/family.h"
#include "nn/convolution.h"

namespace percepta::families {

/// Stages, each of which makes one position of `stride` and then has `depth` blocks.
struct Stage {
  int stride = 1;
  int depth = 1;
};
using Stages = std::vector<Stage>;

/// From two lists of the same length. `leading` strides come before those that are listed.
Stages read_stages(const Settings& settings, const std::string& strides_key,
                   std::vector<int> strides, std::vector<int> depths,
                   const std::vector<int>& leading = {});
void export_stages(Export& gguf, const Stages& stages, int taps);

inline nn::Convolution causal(nn::Convolution convolution) {
  convolution.padding = nn::Padding::kCausal;
  return convolution;
}

/// So that memory is bounded, a long recording is cut. Each later window starts with all that its
/// first row depends on, and so the rows are those of the whole.
class CausalWindows {
 public:
  static constexpr int kSampleRate = 24000;

  CausalWindows() = default;
  /// A row depends on its own samples, and on `reach` before them.
  CausalWindows(int row_samples, int64_t reach);

  AudioWindows operator()(int64_t samples) const;
  media::Prepared cut(std::vector<float> samples, AudioWindows windows) const;
  /// One sample to a row.
  nn::Maps samples_of(Graph& graph, Pieces pieces) const;
  /// Drops the rows with which a window only leads in.
  static Value own_rows(Value x, Pieces pieces) {
    return nn::last_rows(x, nn::sizes_of(pieces), nn::valid_lengths(pieces));
  }
  static PieceRows rows_of(const Piece& piece) { return {{static_cast<int>(piece.valid), 1}}; }

 private:
  int row_samples_ = 1;
  int64_t lead_rows_ = 0;
};

}  // namespace percepta::families
