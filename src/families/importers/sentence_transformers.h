// The folders of sentence-transformers, which keep a CLIP checkpoint in a subfolder.
#pragma once

#include "formats/model.h"

namespace percepta::families {

/// The checkpoint inside. Nothing for a model that has a config.json, or no modules.json.
std::optional<formats::Model> from_sentence_transformers(const formats::Model& model);

}  // namespace percepta::families
