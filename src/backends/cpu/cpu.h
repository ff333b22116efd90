#pragma once

#include "backends/backend.h"

namespace percepta::backends::cpu {

std::vector<Offer> offers();

}  // namespace percepta::backends::cpu
