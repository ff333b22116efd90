// Opening and describing encoders.
#include "api/guard.h"
#include "api/handles.h"
#include "api/locate.h"
#include "api/options.h"

namespace percepta::api {

using runtime::Modality;

OpenEncoder::OpenEncoder(const formats::Model& model, runtime::Options options,
                         const Intake& intake)
    : encoder_(model, std::move(options)),
      intake_(intake),
      kernels_(encoder_.device().backend->kernels()) {
  info_ = {.picture = describe(Modality::kPicture),
           .sound = describe(Modality::kSound),
           .precision = static_cast<percepta_precision>(encoder_.device().backend->precision()),
           .device = encoder_.device().name.c_str(),
           .kernels = kernels_.c_str(),
           .threads = encoder_.options().threads};
}

const percepta_tower_info* OpenEncoder::describe(Modality modality) {
  const families::Tower& tower = encoder_.tower(modality);
  if (!tower.family) return nullptr;
  const families::Traits traits = tower.family->traits();
  const backends::Backend& backend = *encoder_.device().backend;
  const int64_t saved =
      backend.keeps_weights_compact() ? nn::bytes_saved_if_compact(tower.bindings) : 0;
  Description& description = towers_[static_cast<int>(modality)];
  description.family = tower.name;
  description.placeholder = traits.placeholder;
  description.info = {
      .family = description.family.c_str(),
      .parameters = tower.parameters,
      .weight_bytes = tower.parameters * bytes_of(info_of(backend.precision()).operands) - saved,
      .width = traits.width,
      .placeholder = description.placeholder.c_str(),
      .positions = static_cast<percepta_positions>(traits.positions),
      .non_causal = traits.non_causal ? 1 : 0,
      .cross_attention = traits.cross_attention ? 1 : 0,
      .deepstack = traits.deepstack};
  return &description.info;
}

}  // namespace percepta::api

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

const char* percepta_version() { return PERCEPTA_VERSION; }

const char* percepta_family(size_t index, percepta_modality* modality) {
  if (index >= families::registry().size()) return nullptr;
  const families::Entry& entry = *families::registry()[index];
  if (modality != nullptr) *modality = static_cast<percepta_modality>(entry.modality);
  return entry.name;
}

percepta_status percepta_device(size_t index, const percepta_device_info** device) {
  return guarded([&] {
    static const std::vector<backends::Offer> kOffers = runtime::offers();
    static const std::vector<percepta_device_info> kDevices = [] {
      std::vector<percepta_device_info> devices;
      devices.reserve(kOffers.size());
      for (const auto& offer : kOffers)
        devices.push_back({offer.name.c_str(), offer.description.c_str()});
      return devices;
    }();
    *required(device, "device") = index < kDevices.size() ? &kDevices[index] : nullptr;
  });
}

percepta_status percepta_open(const char* model, const percepta_options* options,
                              percepta_encoder** encoder) {
  return guarded([&] {
    *required(encoder, "encoder") = nullptr;
    const percepta_options chosen = current_version_of(options);
    const runtime::Options of_runtime = runtime_options_of(chosen);
    const Intake intake = intake_of(chosen);
    with_model(required(model, "model"), chosen, of_runtime.log, [&](const formats::Model& opened) {
      *encoder = new percepta_encoder{std::make_shared<OpenEncoder>(opened, of_runtime, intake)};
    });
  });
}

void percepta_close(percepta_encoder* encoder) { delete encoder; }

percepta_status percepta_load(const percepta_encoder* encoder, percepta_modality modality) {
  return guarded([&] {
    required(encoder, "encoder")
        ->open->encoder()
        .load(modality == PERCEPTA_SOUND ? runtime::Modality::kSound : runtime::Modality::kPicture);
  });
}

const percepta_encoder_info* percepta_describe(const percepta_encoder* encoder) {
  return encoder != nullptr ? &encoder->open->info() : nullptr;
}

percepta_status percepta_fingerprint(const percepta_encoder* encoder, uint64_t* fingerprint) {
  return guarded([&] {
    *required(fingerprint, "fingerprint") =
        required(encoder, "encoder")->open->encoder().fingerprint();
  });
}

percepta_status percepta_measure_peak(const percepta_encoder* encoder, double* flops) {
  return guarded([&] {
    *required(flops, "flops") =
        required(encoder, "encoder")->open->encoder().device().backend->measure_peak();
  });
}
