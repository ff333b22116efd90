#pragma once

#include "base/file.h"

namespace percepta::formats {

/// For a file that did not parse: fails with the cause if it is one of the things that get saved in
/// a model's place.
void refuse_impostor(const File& file);

}  // namespace percepta::formats
