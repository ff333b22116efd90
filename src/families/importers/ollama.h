// Ollama keeps a tower inside its language model's GGUF, nearly as the checkpoint had it.
#pragma once

#include "formats/model.h"

namespace percepta::families {

/// A key of the config made here: Gemma's norms hold their gains, not those less 1.
inline constexpr std::string_view kNormsHoldGains = "norms_hold_gains";

/// The checkpoint that such a file was made from. Nothing for any other model.
std::optional<formats::Model> from_ollama(const formats::Model& model);

}  // namespace percepta::families
