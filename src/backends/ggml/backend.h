#pragma once

#include <ggml-backend.h>

#include "backends/backend.h"

namespace percepta::backends::ggml {

std::unique_ptr<Backend> make_backend(ggml_backend_dev_t device, const std::string& name,
                                      const DeviceOptions& options);

}  // namespace percepta::backends::ggml
