// What the Nemotron models share in llama.cpp's files of type nemotron_v2_vl.
#pragma once

#include "families/parts/processor.h"

namespace percepta::families::nemotron {

/// The converter gave that type to Nemotron 3 Nano Omni too. Only its tower for sound tells.
inline bool is_omni_under_v2_type(const Source& source) {
  return source.is_projector("nemotron_v2_vl") &&
         source.settings.text("clip.audio.projector_type", "") == "parakeet";
}

/// The converter misses the model's own statistics, and writes ImageNet's in their place.
inline void restore_statistics(const Source& source, nn::VitSettings& settings) {
  if (source.is_projector("nemotron_v2_vl") &&
      settings.normalization.mean == kImageNetStatistics.mean)
    settings.normalization = kClipStatistics;
}

}  // namespace percepta::families::nemotron
