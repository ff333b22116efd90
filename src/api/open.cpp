// Opening and describing encoders.
#include "api/guard.h"
#include "api/handles.h"
#include "api/locate.h"
#include "api/options.h"
#include "families/immich.h"
#include "store/paths.h"

using namespace percepta;       // NOLINT(google-build-using-namespace)
using namespace percepta::api;  // NOLINT(google-build-using-namespace)

const char* percepta_version() { return PERCEPTA_VERSION; }

const char* percepta_modality_name(int modality) {
  for (const frontends::FrontEnd* front_end : frontends::front_ends()) {
    if (front_end->modality == modality) return front_end->name;
  }
  return nullptr;
}

const char* percepta_precision_name(int precision) {
  for (const graph::PrecisionInfo& info : graph::kPrecisions) {
    if (static_cast<int>(info.precision) == precision) return info.name.data();
  }
  return precision == PERCEPTA_PRECISION_AUTO ? "auto" : nullptr;
}

const char* percepta_family(size_t index, percepta_modality* modality) {
  if (index >= families::registry().size()) return nullptr;
  const families::Entry& entry = *families::registry()[index].entry;
  if (modality != nullptr) {
    *modality =
        (*std::ranges::find(frontends::front_ends(), entry.kind, &frontends::FrontEnd::tower))
            ->modality;
  }
  return entry.name;
}

percepta_status percepta_family_details(size_t index, const percepta_family_info** info) {
  return guarded([&] {
    static const std::vector<percepta_family_info> kDetails = [] {
      std::vector<percepta_family_info> all;
      for (const families::Registered& family : families::registry()) {
        const auto& [models, projectors, reads_checkpoints, trained_weights] = family.about;
        all.push_back({models, projectors, reads_checkpoints ? 1 : 0, trained_weights,
                       family.entry->takes_video ? 1 : 0});
      }
      return all;
    }();
    *required(info, "info") = index < kDetails.size() ? &kDetails[index] : nullptr;
  });
}

const char* percepta_immich_model(size_t index) {
  const auto models = families::immich_models();
  return index < models.size() ? models[index].name : nullptr;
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
    runtime::Options of_runtime = runtime_options_of(chosen);
    of_runtime.given_name = required(model, "model");
    if (std::error_code ignored; std::filesystem::exists(model, ignored))
      of_runtime.path = store::absolute_path(model);
    const runtime::InputOptions of_inputs = input_options_of(chosen);
    const frontends::InputLimits limits = input_limits_of(chosen);
    with_model(model, chosen, of_runtime.log, [&](const formats::Model& opened) {
      *encoder = new percepta_encoder{std::make_shared<const View>(
          std::make_shared<const runtime::Encoder>(opened, of_runtime), of_inputs, limits)};
    });
  });
}

percepta_status percepta_with_options(const percepta_encoder* encoder,
                                      const percepta_input_options* options,
                                      percepta_encoder** view) {
  return guarded([&] {
    *required(view, "view") = nullptr;
    const View& first = *required(encoder, "encoder")->view;
    *view =
        new percepta_encoder{first.with(with_fields(first.options(), current_version_of(options)))};
  });
}

percepta_status percepta_with_named_options(const percepta_encoder* encoder,
                                            const percepta_named_option* options, size_t count,
                                            percepta_encoder** view) {
  return guarded([&] {
    *required(view, "view") = nullptr;
    const View& first = *required(encoder, "encoder")->view;
    *view = new percepta_encoder{first.with(with_named(first.options(), options, count))};
  });
}

percepta_status percepta_input_option(size_t index, const percepta_option_info** option) {
  return guarded([&] {
    static const std::vector<percepta_option_info> kOptions = [] {
      std::vector<percepta_option_info> all;
      for (const runtime::InputOption& row : runtime::input_options())
        all.push_back(
            {row.name, static_cast<percepta_option_type>(row.type), row.help, row.choices});
      return all;
    }();
    *required(option, "option") = index < kOptions.size() ? &kOptions[index] : nullptr;
  });
}

const char* percepta_option_value(const percepta_encoder* encoder, const char* name) {
  return encoder != nullptr && name != nullptr ? encoder->view->option_text(name) : nullptr;
}

void percepta_close(percepta_encoder* encoder) { delete encoder; }

percepta_status percepta_load(const percepta_encoder* encoder, percepta_modality modality) {
  return guarded([&] {
    const View& view = *required(encoder, "encoder")->view;
    view.encoder().load(view.require_tower(modality), view.options());
  });
}

const percepta_encoder_info* percepta_describe(const percepta_encoder* encoder) {
  return encoder != nullptr ? &encoder->view->info() : nullptr;
}

const percepta_tower_info* percepta_tower(const percepta_encoder* encoder,
                                          percepta_modality modality) {
  return encoder != nullptr ? encoder->view->tower(modality) : nullptr;
}

percepta_status percepta_fingerprint(const percepta_encoder* encoder, uint64_t* fingerprint) {
  return guarded([&] {
    *required(fingerprint, "fingerprint") = required(encoder, "encoder")->view->fingerprint();
  });
}

percepta_status percepta_tower_fingerprint(const percepta_encoder* encoder,
                                           percepta_modality modality, uint64_t* fingerprint) {
  return guarded([&] {
    const View& view = *required(encoder, "encoder")->view;
    *required(fingerprint, "fingerprint") = view.identity(modality).fingerprint();
  });
}

percepta_status percepta_measure_peak(const percepta_encoder* encoder, double* flops) {
  return guarded([&] {
    *required(flops, "flops") = required(encoder, "encoder")->view->encoder().measure_peak();
  });
}
