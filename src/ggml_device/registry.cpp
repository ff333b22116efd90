// What ggml finds when it loads the library: one device, which claims the whole of a projector's
// graph. It runs the products, attention and some other ops itself, and has ggml run the rest.
#include <cstdlib>
#include <string_view>

#include "base/error.h"
#include "ggml_device/backend.h"
#include "ggml_device/layout_check.h"
#include "ggml_device/projector.h"
#include "ggml_device/team.h"
#include "os/os.h"

namespace percepta::ggml_device {
namespace {

constexpr const char* kDescription = "Percepta's encoder kernels, on the CPU";

Device& the_device();

Registry& the_registry() {
  static Registry registry{
      .interface_version = ggml().backend_reg_get(0)->interface_version,
      .name = [](Registry* /*registry*/) { return kDeviceName; },
      .device_count = [](Registry* /*registry*/) { return size_t{1}; },
      .device = [](Registry* /*registry*/, size_t /*index*/) { return &the_device(); },
      .find_function = [](Registry* /*registry*/, const char* name) -> void* {
        return std::string_view(name) == kSetThreads ? reinterpret_cast<void*>(&set_threads)
                                                     : nullptr;
      }};
  return registry;
}

/// llama.cpp stops running GPUs as a pipeline if any device lacks the last two capabilities. Work
/// that is done when its call returns needs no event.
void describe(Device* /*device*/, DeviceProperties* properties) {
  properties->name = kDeviceName;
  properties->description = kDescription;
  properties->type = kAcceleratorDevice;
  properties->is_asynchronous = properties->has_events = true;
}

bool supports_op(Device* /*device*/, const Tensor* node) {
  return belongs_to_encoder(*node) &&
         ggml().backend_dev_supports_op(ggml().backend_dev_by_type(kCpuDevice), node);
}

/// The device's buffers are the CPU's own. So nothing is copied between the two, and llama.cpp
/// never gives it a share of the language model.
Device& the_device() {
  static Device device{
      .name = [](Device* /*device*/) { return kDeviceName; },
      .description = [](Device* /*device*/) { return kDescription; },
      .memory = [](Device* /*device*/, size_t* free, size_t* total) { *free = *total = 0; },
      .type = [](Device* /*device*/) { return kAcceleratorDevice; },
      .properties = describe,
      .start = start_backend,
      .buffer_type = [](Device* /*device*/) { return ggml().backend_cpu_buffer_type(); },
      .supports_op = supports_op,
      .supports_buffer_type = [](Device* /*device*/,
                                 BufferType* type) { return ggml().backend_buft_is_host(type); },
      .registry = &the_registry()};
  return device;
}

Registry* join_host(const void* caller) try {
  connect_to_host(caller);
  // GGML_BACKEND_PATH holds one library, so `percepta with` passes the user's own one on like this.
  if (const char* const other = std::getenv("PERCEPTA_OTHER_BACKEND")) ggml().backend_load(other);
  check_layouts();
  watch_thread_counts();
  return &the_registry();
} catch (const std::exception& error) {
  log(Severity::kError,
      fmt::format("the device declines this ggml, since {}; update Percepta or llama.cpp, or unset "
                  "GGML_BACKEND_PATH and MTMD_BACKEND_DEVICE",
                  error.what()));
  return nullptr;
}

/// An older llama-server whose back ends are linked in, such as conda-forge's, never reads
/// GGML_BACKEND_PATH. So a device that is preloaded has itself loaded. Where no back end is there
/// yet, the program will load them all, this one included.
[[gnu::constructor]] void load_if_preloaded() {
  const char* const preloaded = std::getenv("LD_PRELOAD");
  const char* const path = std::getenv("GGML_BACKEND_PATH");
  if (preloaded == nullptr || path == nullptr ||
      std::string_view(preloaded).find("libggml-percepta") == std::string_view::npos)
    return;
  void* const count = os::find_function(nullptr, "ggml_backend_reg_count");
  void* const load = os::find_function(nullptr, "ggml_backend_load");
  if (count != nullptr && load != nullptr &&
      reinterpret_cast<decltype(Host::backend_reg_count)>(count)() > 0)
    reinterpret_cast<decltype(Host::backend_load)>(load)(path);
}

}  // namespace
}  // namespace percepta::ggml_device

extern "C" PERCEPTA_EXPORTED percepta::ggml_device::Registry* ggml_backend_init() {
  static auto* const registry = percepta::ggml_device::join_host(__builtin_return_address(0));
  return registry;
}
