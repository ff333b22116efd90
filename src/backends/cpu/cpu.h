#pragma once

#include "backends/backend.h"

namespace percepta::backends::cpu {

/// The environment variable PERCEPTA_PRODUCTS, `tiles` or `onednn`, chooses the GEMM kernels.
std::vector<Offer> offers();

}  // namespace percepta::backends::cpu
