// What Whisper and the models built on its encoder have in common.
#pragma once

#include "families/parts/tower_settings.h"
#include "nn/convolution.h"

namespace percepta::families::whisper {

// A window is 30 seconds.
inline constexpr int kFrames = 3000;
inline constexpr int kPositions = kFrames / 2;
inline constexpr int64_t kWindowSamples = int64_t{kFrames} * media::kHop;

/// The positions that a window's samples reach.
int positions_in(graph::Range samples);
/// The frames on which the first positions depend.
constexpr int frames_for(int positions) { return std::min(2 * positions + 1, kFrames); }

/// As many as cover the recording. The tower attends to their padding too.
AudioWindows full_windows(int64_t samples);
/// Qwen2-Audio's: the padding is masked, and so need not be computed.
AudioWindows masked_windows(int64_t samples, int most_windows);

nn::TransformerSettings read_settings(const Source& source);
/// Also checks the feature extractor's other settings, such as the `seconds` that it pads to.
int read_bins(const Source& source, int seconds = 30);
nn::BlockNames block_names();

/// A spectrogram for each window, of its samples filled up with silence.
media::Prepared log_mel_of_each(std::span<const float> samples, const AudioWindows& windows,
                                int bins, int threads);

/// Two convolutions over time, which leave a position for every two frames.
class Stem {
 public:
  Stem(const nn::Binder& module, int bins, int64_t width,
       nn::Padding padding = nn::Padding::kHalfKernel);

  int bins() const { return bins_; }
  nn::Maps operator()(Graph& graph, Pieces pieces) const;
  void export_to(Export& gguf) const;

 private:
  int bins_;
  nn::Convolution first_;
  nn::Convolution second_;
};

/// How a model's copy of the encoder departs from Whisper's.
struct Variant {
  const char* last_norm = "layer_norm";
  bool stores_positions = true;
  int seconds = 30;
};

/// Whisper's encoder (Radford et al., 2022).
class Encoder {
 public:
  Encoder(const Source& source, const char* checkpoint_prefix, const Variant& variant = {});

  int64_t width() const { return settings_.width; }

  media::Prepared log_mel_of_each(std::span<const float> samples, const AudioWindows& windows,
                                  int threads) const {
    return whisper::log_mel_of_each(samples, windows, stem_.bins(), threads);
  }
  /// One spectrogram of `length` samples, cut into the windows. Frames past its end are zero.
  media::Prepared log_mel_of_whole(std::span<const float> samples, int64_t length,
                                   const AudioWindows& windows, int threads) const;

  /// The output at the first `lengths` positions of each piece, of which only its valid ones are
  /// keys.
  Value operator()(Graph& graph, Pieces pieces, const Grids& lengths) const {
    return last_norm_(hidden(graph, pieces, lengths));
  }
  /// At the valid positions.
  Value operator()(Graph& graph, Pieces pieces) const;
  /// The same, averaged in pairs before the last norm.
  Value pairs(Graph& graph, Pieces pieces) const;
  static PieceRows pairs_of(const Piece& piece) { return {{static_cast<int>(piece.valid / 2), 1}}; }

  void export_to(Export& gguf, std::string_view projector) const;

 private:
  Value hidden(Graph& graph, Pieces pieces, const Grids& lengths) const;

  nn::TransformerSettings settings_;
  Stem stem_;
  Weight positions_;
  nn::Blocks blocks_;
  nn::Norm last_norm_;
};

}  // namespace percepta::families::whisper
