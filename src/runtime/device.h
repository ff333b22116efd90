#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/backend.h"

namespace percepta::runtime {

struct Device {
  std::string name;
  std::unique_ptr<backends::Backend> backend;
};

std::vector<backends::Offer> offers();

/// "auto" is an NVIDIA GPU if there is one, and else the CPU.
Device open_device(const std::string& name, const backends::DeviceOptions& options);

}  // namespace percepta::runtime
