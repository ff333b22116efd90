#include "runtime/device.h"

#include "backends/reference/reference.h"
#include "base/error.h"

#ifdef PERCEPTA_HAS_CPU
#include "backends/cpu/cpu.h"
#endif

namespace percepta::runtime {

using backends::Precision;

Device open_device(const std::string& name, std::optional<Precision> precision,
                   [[maybe_unused]] int threads, [[maybe_unused]] const Log& log) {
#ifdef PERCEPTA_HAS_CPU
  constexpr std::string_view kDevices = "auto, cpu or reference";
  if (name == "auto" || name == "cpu") {
    using backends::cpu::is_native;
    const Precision chosen =
        precision.value_or(is_native(Precision::kBf16) ? Precision::kBf16 : Precision::kF32);
    if (!is_native(chosen)) {
      log(LogLevel::kWarning,
          fmt::format("this CPU lacks {} instructions, so that precision saves memory but no time",
                      backends::name_of(chosen)));
    }
    return {"cpu", backends::cpu::make_backend(chosen, threads)};
  }
#else
  constexpr std::string_view kDevices = "auto or reference";
#endif
  if (name != "auto" && name != "reference") {
    fail(Fault::kArgument, "this build has no device '{}'; choose {}", name, kDevices);
  }
  if (precision.value_or(Precision::kF32) != Precision::kF32) {
    fail(Fault::kArgument, "the reference device computes in f32 alone; leave the precision out");
  }
  return {"reference", backends::reference::make_backend()};
}

}  // namespace percepta::runtime
