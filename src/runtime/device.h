#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/backend.h"
#include "base/log.h"

namespace percepta::runtime {

struct Device {
  std::string name;
  std::unique_ptr<backends::Backend> backend;
};

/// `name` may be "auto". Without a precision, takes bf16 where the hardware has it, else f32.
Device open_device(const std::string& name, std::optional<backends::Precision> precision,
                   int threads, const Log& log);

}  // namespace percepta::runtime
