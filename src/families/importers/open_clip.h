// OpenCLIP's layout of CLIP, SigLIP and SigLIP 2.
#pragma once

#include "formats/model.h"

namespace percepta::families {

/// Nothing for a model that has no open_clip_config.json, or that is also in transformers' layout.
std::optional<formats::Model> from_open_clip(const formats::Model& model);

}  // namespace percepta::families
