#pragma once

#include "backends/backend.h"

namespace percepta::backends::cpu {

/// Whether the active instruction set makes `precision` faster than f32. Any other precision is
/// emulated.
bool is_native(Precision precision);

/// The environment variable PERCEPTA_PRODUCTS, `tiles` or `onednn`, overrides the choice of who
/// multiplies.
std::vector<Offer> offers();

}  // namespace percepta::backends::cpu
