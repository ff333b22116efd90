// What a program may ask about a model before it gives it any input.
#include "mtmd/choice.h"
#include "mtmd/functions.h"
#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

/// This is a template so that it compiles where the structure lacks the field.
template <class Capabilities>
Capabilities with_text_output(Capabilities capabilities) {
  if constexpr (requires { capabilities.text_gen; }) capabilities.text_gen = true;
  return capabilities;
}

}  // namespace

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
  if (context == nullptr) return with_text_output(mtmd_helper_cap{.chat = true});
  return with_text_output(mtmd_helper_cap{.chat = true,
                                          .vision = mtmd_support_vision(context),
                                          .audio = mtmd_support_audio(context),
                                          .video = mtmd_helper_support_video(context),
                                          .audio_stream = mtmd_support_audio_stream(context)});
}

}  // namespace percepta::mtmd
