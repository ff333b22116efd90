// NVIDIA's FastConformer (Rekesh et al., 2023): a position for every 80 ms of a whole recording.
#pragma once

#include "families/family.h"

namespace percepta::families {

class FastConformer {
 public:
  /// Whether the spectrogram's last frame, which is of zeros, is part of the recording.
  enum class LastFrame {
    kHeard,
    kDropped,
    kMasked,  ///< It is not, but still counts towards the positions.
  };

  struct Settings : nn::TransformerSettings {
    int bins = 0;
    float input_scale = 1;
    LastFrame last_frame = LastFrame::kHeard;
  };

  FastConformer(const nn::Binder& tower, const Settings& settings);

  const Settings& settings() const { return settings_; }
  AudioWindows windows_of(int64_t samples) const;
  media::Prepared log_mel(std::span<const float> samples, const AudioWindows& windows,
                          int threads) const {
    return cut_into(windows, media::nemo_log_mel(samples, settings_.bins, threads));
  }
  PieceRows rows_of(const Piece& piece) const;
  Value operator()(Graph& graph, Pieces pieces) const;

 private:
  struct Layers;

  Settings settings_;
  std::shared_ptr<const Layers> layers_;
};

}  // namespace percepta::families
