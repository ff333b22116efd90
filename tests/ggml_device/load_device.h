// Loads Percepta's ggml device into the ggml that the tests are linked to.
#pragma once

#include <ggml-backend.h>

#include <stdexcept>

namespace percepta::testing {

inline ggml_backend_dev_t load_device() {
  static auto* const device = [] {
    ggml_backend_reg_t registry = ggml_backend_load(PERCEPTA_GGML_DEVICE);
    if (registry == nullptr) throw std::runtime_error("the device did not load");
    return ggml_backend_reg_dev_get(registry, 0);
  }();
  return device;
}

}  // namespace percepta::testing
