#include "mtmd/versions/v1.h"

#include "mtmd/choice.h"
#include "mtmd/functions.h"
#include "mtmd/handover.h"
#include "mtmd/versions/layer.h"

namespace percepta::mtmd {

bool layer::files_lift_ceilings() { return true; }

bool layer::has_custom_decoder(const mtmd_helper_init_opt& options) {
  return options.video_params.decoder != nullptr;
}

bool layer::may_decode(std::string_view bytes, const mtmd_helper_init_opt& options) {
  mtmd_helper_media_meta meta{};
  return upstream::call<::mtmd_helper_get_media_meta>(
             reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), options, &meta) ==
         0;
}

mtmd_memory_usage own::mtmd_get_memory_usage(const char* file, mtmd_context_params params) {
  const Choice choice = choose(file, nullptr, params);
  if (!choice.objection.empty() && upstream::absence().empty()) {
    mtmd_memory_usage usage = upstream::call<::mtmd_get_memory_usage>(file, params);
    if (!usage.backend_mem_usage.empty()) return usage;
  }
  auto bytes = choice.memory();
  const percepta_tower_info* tower = choice.planner->encoder().tower(PERCEPTA_PICTURE);
  return {.backend_mem_usage = std::move(bytes),
          .image_max_tokens = choice.planner->most_rows(),
          .use_non_causal = tower != nullptr && tower->non_causal != 0};
}

/// llama.cpp's own libmtmd serves audio streams. Asking it would load its weights, so each family
/// says whether it does.
bool own::mtmd_support_audio_stream(const Context* context) {
  const percepta_tower_info* tower = context->encoder().tower(PERCEPTA_SOUND);
  return tower != nullptr && tower->llama_cpp_streams != 0 && context->vocabulary != nullptr &&
         upstream::absence().empty();
}

mtmd_helper_cap own::mtmd_helper_get_capabilities(const llama_model* /*model*/,
                                                  const Context* context) {
  if (context == nullptr) return {.chat = true, .text_gen = true};
  return {.chat = true,
          .vision = mtmd_support_vision(context),
          .audio = mtmd_support_audio(context),
          .video = mtmd_helper_support_video(context),
          .audio_stream = mtmd_support_audio_stream(context),
          .text_gen = true};
}

bool own::mtmd_bitmap_is_voice(const Bitmap* /*bitmap*/) { return false; }

void own::mtmd_bitmap_set_is_video(Bitmap* bitmap, bool is_video) {
  if (bitmap->media->modality != PERCEPTA_VIDEO && (is_video || bitmap->twin))
    upstream::call<::mtmd_bitmap_set_is_video>(lasting_twin(*bitmap), is_video);
}

}  // namespace percepta::mtmd
