#include "backends/ggml/devices.h"

#include <ggml-backend.h>

#include <map>

#include "backends/ggml/backend.h"
#include "backends/ggml/quiet.h"
#include "base/text.h"

namespace percepta::backends::ggml {
namespace {

std::string kind_of(ggml_backend_dev_t device) {
  std::string name = lower_case(ggml_backend_reg_name(ggml_backend_dev_backend_reg(device)));
  if (name == "mtl") return "metal";
  return name == "cpu" || name == "cuda" ? "ggml-" + name : name;  // Percepta has its own.
}

}  // namespace

std::vector<Offer> offers() {
  const Quiet quiet;
  // Where the back ends are modules, unless the host has loaded them.
  [[maybe_unused]] static const bool kLoaded = [] {
    if (ggml_backend_reg_count() == 0) ggml_backend_load_all();
    return true;
  }();
  std::vector<Offer> found;
  std::map<std::string, int> counts;
  for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
    ggml_backend_dev_t device = ggml_backend_dev_get(index);
    // Such as BLAS, which only multiplies.
    if (ggml_backend_dev_type(device) == GGML_BACKEND_DEVICE_TYPE_ACCEL) continue;
    const std::string kind = kind_of(device);
    const std::string name = numbered(kind, counts[kind]++);
    found.push_back(
        {name, fmt::format("{}, through ggml", ggml_backend_dev_description(device)),
         [=](const DeviceOptions& options) { return make_backend(device, name, options); }});
  }
  return found;
}

}  // namespace percepta::backends::ggml
