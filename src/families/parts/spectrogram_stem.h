#pragma once

#include "families/family.h"
#include "nn/convolution.h"

namespace percepta::families {

/// Three strided convolutions over a spectrogram as a picture, and a row for every eight frames.
class SpectrogramStem {
 public:
  static constexpr int kShrink = 8;

  SpectrogramStem(const nn::Binder& tower, int bins, int64_t width);

  int bins() const { return bins_; }
  /// Each of `lengths` frames is convolved by itself.
  Value operator()(Value frames, const Grids& lengths) const;
  void export_to(Export& gguf) const;

 private:
  int bins_;
  std::vector<nn::Convolution> convolutions_;
  nn::Linear flatten_;
};

}  // namespace percepta::families
