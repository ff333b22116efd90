// Finds what a model holds for a tower that its family has not read. That is how a new model under
// an old type shows itself.
#pragma once

#include <span>
#include <string>

#include "families/source.h"

namespace percepta::families {

/// The tensors and settings, in words; empty if there are none. `all` are the sources of all the
/// model's towers, once bound. The keys that a GGUF gives no tower count as the first one's.
std::string unused_parts_of(const Source& source, std::span<const Source> all, bool is_first);

}  // namespace percepta::families
