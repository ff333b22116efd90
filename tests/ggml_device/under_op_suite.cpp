// Lets the op suite reach the ggml device, by way of the back end that lowers graphs to ggml's.
#include <cstdlib>

#include "backends/ggml/backend.h"
#include "ggml_device/abi.h"
#include "ggml_device/load_device.h"

namespace percepta::testing {

std::unique_ptr<backends::Backend> open_ggml_device(graph::Precision precision) {
  // This copy of the device claims all nodes, since the suite's weights have no projector's names.
  static percepta::ggml_device::Device claiming = [] {
    auto copy = *reinterpret_cast<percepta::ggml_device::Device*>(load_device());
    copy.supports_op = [](auto* /*device*/, const auto* /*node*/) { return true; };
    return copy;
  }();
  ::setenv("PERCEPTA_PRECISION", std::string(name_of(precision)).c_str(), 1);
  return backends::ggml::make_backend(reinterpret_cast<ggml_backend_dev_t>(&claiming),
                                      "ggml-device-cpu", {graph::Precision::kF32, 3});
}

}  // namespace percepta::testing
