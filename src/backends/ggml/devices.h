// The devices of an installed libggml.
#pragma once

#include <vector>

#include "backends/backend.h"

namespace percepta::backends::ggml {

std::vector<Offer> offers();

}  // namespace percepta::backends::ggml
