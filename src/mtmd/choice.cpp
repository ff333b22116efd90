#include "mtmd/choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "mtmd/report.h"
#include "mtmd/settings.h"

namespace percepta::mtmd {
namespace {

/// Null if llama.cpp would encode on the CPU.
ggml_backend_dev_t gpu_of(const mtmd_context_params& params) {
  if (!params.use_gpu) return nullptr;
  ggml_backend_dev_t device = params.device;
  for (const auto type : {GGML_BACKEND_DEVICE_TYPE_GPU, GGML_BACKEND_DEVICE_TYPE_IGPU}) {
    if (device == nullptr) device = ggml_backend_dev_by_type(type);
  }
  if (device == nullptr) return nullptr;
  const auto type = ggml_backend_dev_type(device);
  const bool is_cpu =
      type == GGML_BACKEND_DEVICE_TYPE_CPU || type == GGML_BACKEND_DEVICE_TYPE_ACCEL;
  return is_cpu ? nullptr : device;
}

/// Percepta's name for it, or nothing if this build cannot use it.
std::string name_of(ggml_backend_dev_t gpu) {
  ggml_backend_reg_t backend = ggml_backend_dev_backend_reg(gpu);
  std::string name = lower_case(ggml_backend_reg_name(backend));
  if (name == "mtl") name = "metal";
  for (size_t i = 1; i < ggml_backend_reg_dev_count(backend); ++i) {
    if (ggml_backend_reg_dev_get(backend, i) == gpu) name += fmt::format(":{}", i);
  }
  for (const std::string& wanted : {name, "ggml-" + name}) {
    for (const percepta_device_info& device : devices()) {
      if (device.name == wanted) return wanted;
    }
  }
  return "";
}

/// Why the language model cannot be given a tower's rows, if it cannot.
std::string misfit_of(const percepta_tower_info& tower, const percepta_tower_info* of_pictures,
                      const llama_model* model) {
  if (tower.cross_attention != 0)
    return fmt::format("a {} model's rows are for cross-attention", tower.family);
  if (tower.added_to_tokens != 0)
    return fmt::format("a {} model takes its audio as a stream", tower.family);
  const int64_t width = model != nullptr ? llama_model_n_embd_inp(model) : tower.width;
  // Qwen3-Omni's sound has none of the vectors that its pictures add to the first layers.
  const int vectors =
      of_pictures != nullptr && &tower != of_pictures ? 1 + of_pictures->deepstack : 1;
  if (width == tower.width || width == tower.width * vectors) return "";
  return fmt::format(
      "its rows are {} wide, but the language model takes {}, so it may be another model's",
      tower.width, width);
}

/// What of the file would go unused, if anything.
std::string loss_of(const Encoder& encoder, const ProjectorFile& file) {
  if (file.affirms("clip.has_gen_audio_encoder")) return "Percepta has no speech output";
  for (const percepta_modality modality : kTowers) {
    const bool is_sound = modality == PERCEPTA_SOUND;
    const percepta_tower_info* tower = encoder.tower(modality);
    if (tower == nullptr &&
        file.affirms(is_sound ? "clip.has_audio_encoder" : "clip.has_vision_encoder"))
      return fmt::format("Percepta does not support its encoder for {}",
                         is_sound ? "audio" : "images");
  }
  return "";
}

}  // namespace

Choice choose(const char* file, const llama_model* model, const mtmd_context_params& params) {
  const auto objection = [&](std::string_view cause) { return fmt::format("{}: {}", file, cause); };
  if (params.cb_eval != nullptr)
    return {.objection = objection("cb_eval watches ggml's graphs, which Percepta does not use")};

  Choice choice{.device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU)};
  Options options = settings::options();
  options.threads = std::max(params.n_threads, 0);
  const bool is_automatic = options.device == "auto";
  ggml_backend_dev_t gpu = gpu_of(params);
  const std::string name = gpu != nullptr ? name_of(gpu) : "";
  if (!params.use_gpu || (is_automatic && params.device != nullptr)) options.device = "cpu";
  if (!name.empty() && (is_automatic || options.device == name)) {
    options.device = name;
    choice.device = gpu;
  } else if (gpu != nullptr && is_automatic) {
    choice.objection =
        objection(fmt::format("llama.cpp encodes on {}, which this build of Percepta cannot use "
                              "(set PERCEPTA_DEVICE=cpu to use Percepta anyway)",
                              ggml_backend_dev_name(gpu)));
  }

  std::optional<Encoder> encoder;
  try {
    encoder.emplace(file, options);
  } catch (const Error& error) {
    const bool chose_gpu = is_automatic && choice.device == gpu;
    if (error.status() != PERCEPTA_ERROR_MODEL && !chose_gpu) throw;
    return {.objection = error.what()};
  }
  for (const percepta_modality modality : kTowers) {
    const percepta_tower_info* tower = encoder->tower(modality);
    const std::string misfit =
        tower != nullptr ? misfit_of(*tower, encoder->tower(PERCEPTA_PICTURE), model) : "";
    if (!misfit.empty()) return {.objection = objection(misfit)};
  }
  const ProjectorFile header(file);
  if (const std::string loss = loss_of(*encoder, header); !loss.empty())
    choice.objection = objection(loss);
  choice.planner.emplace(*encoder, header, params);
  return choice;
}

std::map<ggml_backend_dev_t, size_t> Choice::memory() const {
  constexpr uint32_t kPhotoSide = 2048;
  constexpr int kSeconds = 30;
  require(planner.has_value(), objection);
  std::map<ggml_backend_dev_t, size_t> bytes{
      {ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU), settings::options().cache_bytes}};
  for (const percepta_modality modality : kTowers) {
    const percepta_tower_info* tower = planner->encoder().tower(modality);
    if (tower == nullptr) continue;
    const uint32_t width = modality == PERCEPTA_SOUND ? kSeconds * tower->sample_rate : kPhotoSide;
    const Plan plan = planner->plan(
        {.modality = modality, .width = width, .height = kPhotoSide, .is_placeholder = true});
    bytes[device] += tower->weight_bytes + plan.info().working_bytes;
  }
  return bytes;
}

}  // namespace percepta::mtmd
