#pragma once

#include <optional>
#include <vector>

#include "ggml_device/tensors.h"

namespace percepta::ggml_device {

/// Turns a dense mask of [queries, keys] into the kernels' segments. Returns nothing if it adds a
/// bias, if a query sees no key or keys that are not one run, or if the segments would be too short
/// to pay.
std::optional<std::vector<graph::Segment>> segments_of_mask(const Strided& mask, int64_t queries,
                                                            int threads);

}  // namespace percepta::ggml_device
