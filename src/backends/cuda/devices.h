// NVIDIA's GPUs, from sm_80 on.
#pragma once

#include <vector>

#include "backends/backend.h"

namespace percepta::backends::cuda {

/// Empty where there is no driver, no such GPU or no cuBLASLt.
std::vector<Offer> offers();

/// For a person who asked for one that is not among them.
std::string why_absent();

}  // namespace percepta::backends::cuda
