#pragma once

#include "ggml_device/abi.h"

namespace percepta::ggml_device {

inline constexpr const char* kDeviceName = "Percepta";

/// Returns null, and logs why, if a variable of the environment is wrong. Nothing is allocated
/// until the first graph, since the language model starts a back end too.
Backend* start_backend(Device* device, const char* options);

void set_threads(Backend* backend, int threads);

}  // namespace percepta::ggml_device
