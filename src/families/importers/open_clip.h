// OpenCLIP's layout of CLIP, SigLIP and SigLIP 2.
#pragma once

#include "families/importers/translation.h"

namespace percepta::families {

/// The file of a repository's weights, or null if it has none in safetensors.
std::shared_ptr<const File> open_clip_weights(const formats::FileSource& files);

/// Translates both towers, but leaves the image processor to the caller. `towers` is the
/// `model_cfg` of open_clip_config.json.
Translation translate_open_clip(const formats::Model& model, const formats::Settings& towers);

/// Nothing for a model that has no open_clip_config.json, or that is also in transformers' layout.
std::optional<formats::Model> from_open_clip(const formats::Model& model);

}  // namespace percepta::families
