#include "runtime/device.h"

#include <fmt/ranges.h>

#include "backends/cpu/cpu.h"
#include "backends/cuda/devices.h"
#include "backends/ggml/devices.h"
#include "backends/reference/reference.h"
#include "base/error.h"

namespace percepta::runtime {
namespace {

using backends::Offer;

/// The host's come first, so that choosing one of them wakes no driver.
constexpr std::array kBackends{
#ifdef PERCEPTA_HAS_CPU
    backends::cpu::offers,
#endif
    backends::reference::offers,
#ifdef PERCEPTA_HAS_CUDA
    backends::cuda::offers,
#endif
#ifdef PERCEPTA_HAS_GGML
    backends::ggml::offers,
#endif
};

std::optional<Offer> find_offer(const std::string& name) {
  for (const auto offers_of_backend : kBackends) {
    for (const Offer& offer : offers_of_backend()) {
      if (name == offer.name || name == offer.name + ":0") return offer;
    }
  }
  return std::nullopt;
}

Offer automatic_offer([[maybe_unused]] const backends::DeviceOptions& options) {
#ifdef PERCEPTA_HAS_CUDA
  const std::vector<Offer> gpus = backends::cuda::offers();
  if (!gpus.empty() && suits(options, backends::kFloatPrecisions)) {
    options.log(LogLevel::kInfo, fmt::format("using {}, {}", gpus[0].name, gpus[0].description));
    return gpus[0];
  }
#endif
  return kBackends.front()().front();
}

[[noreturn]] void refuse(const std::string& name) {
  std::vector<std::string> names{"auto"};
  for (const Offer& offer : offers()) names.push_back(offer.name);
  std::string cause = "this build or this machine lacks it";
#ifdef PERCEPTA_HAS_CUDA
  if (name.starts_with("cuda")) cause = backends::cuda::why_absent();
#endif
  fail(Fault::kArgument, "there is no device '{}', since {}; choose among {}", name, cause,
       fmt::join(names, ", "));
}

}  // namespace

std::vector<Offer> offers() {
  std::vector<Offer> all;
  for (const auto offers_of_backend : kBackends)
    std::ranges::move(offers_of_backend(), std::back_inserter(all));
  return all;
}

Device open_device(const std::string& name, const backends::DeviceOptions& options) {
  const std::optional<Offer> offer = name == "auto" ? automatic_offer(options) : find_offer(name);
  if (!offer) refuse(name);
  return {offer->name, offer->open(options)};
}

}  // namespace percepta::runtime
