// What Whisper and the models built on its encoder have in common.
#pragma once

#include "families/common/tower_settings.h"
#include "nn/convolution.h"

namespace percepta::families {

/// Whisper's encoder (Radford et al., 2022) over windows of 30 seconds.
class WhisperPattern : public SoundFamily {
 protected:
  static constexpr int kFrames = 3000;
  static constexpr int kPositions = kFrames / 2;
  static constexpr int64_t kWindowSamples = int64_t{kFrames} * media::kHop;
  static constexpr Piece kFullWindow{{kFrames, 1}, kPositions};

  WhisperPattern(const Source& source, const char* checkpoint_prefix);

  /// As many as cover the recording, with their padding in plain view.
  static Windows full_windows(int64_t samples);
  /// The positions that a window's samples reach.
  static int positions_in(graph::Range samples);
  /// The frames on which the first positions depend.
  static int frames_for(int positions) { return std::min(2 * positions + 1, kFrames); }

  /// A spectrogram for each window, of its samples filled up with silence.
  media::Prepared listen_to_each(std::span<const float> samples, const Windows& windows,
                                 int threads) const;
  /// One spectrogram of `length` samples, cut into the windows. Frames past its end are zero.
  media::Prepared listen_to_whole(std::span<const float> samples, int64_t length,
                                  const Windows& windows, int threads) const;

  /// The blocks' output at the first `lengths` positions of each piece, of which only its valid
  /// ones are keys.
  Value encode(Graph& graph, Pieces pieces, const Grids& lengths) const;
  Value encode(Graph& graph, Pieces pieces) const {
    return encode(graph, pieces, valid_lengths(pieces));
  }
  static Grids valid_lengths(Pieces pieces);

  void describe_as(std::string_view projector, Export& gguf) const;

  int64_t width() const { return settings_.width; }
  const nn::Norm& last_norm() const { return last_norm_; }

 private:
  nn::TransformerSettings settings_;
  int bins_;
  nn::Convolution first_;
  nn::Convolution second_;
  Weight positions_;
  nn::Blocks blocks_;
  nn::Norm last_norm_;
};

/// Qwen2-Audio's pattern: the padding is masked, and so need not be computed, and positions are
/// averaged in pairs.
class PairedWhisper : public WhisperPattern {
 public:
  Windows cut(int64_t samples) const override;
  media::Prepared listen(std::span<const float> samples, const Windows& windows,
                         int threads) const override {
    return listen_to_each(samples, windows, threads);
  }
  PieceRows rows_of(const Piece& piece) const override {
    return {{static_cast<int>(piece.valid / 2), 1}};
  }

 protected:
  PairedWhisper(const Source& source, int most_windows)
      : WhisperPattern(source, "audio_tower"), most_windows_(most_windows) {}

  Value pairs(Graph& graph, Pieces pieces) const;

 private:
  int most_windows_;
};

}  // namespace percepta::families
