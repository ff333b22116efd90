// Opening a model, and what it asks of the language model.
#include <fmt/format.h>

#include "mtmd/choice.h"
#include "mtmd/functions.h"
#include "mtmd/handles.h"
#include "mtmd/settings.h"

namespace percepta::mtmd {
namespace {

bool has_mrope(const llama_model* model) {
  const llama_rope_type type =
      model != nullptr ? llama_model_rope_type(model) : LLAMA_ROPE_TYPE_NONE;
  return type == LLAMA_ROPE_TYPE_MROPE || type == LLAMA_ROPE_TYPE_IMROPE;
}

/// Follows the loading, by either library.
struct Progress {
  const mtmd_context_params& params;
  bool is_cancelled = false;

  bool goes_on(float done) {
    is_cancelled |= params.progress_callback != nullptr &&
                    !params.progress_callback(done, params.progress_callback_user_data);
    return !is_cancelled;
  }
  void require_uncancelled() const { require(!is_cancelled, "loading was cancelled"); }
  void tell(float done) {
    goes_on(done);
    require_uncancelled();
  }
};

/// Null if that library cannot serve it, but Percepta can after all.
mtmd_context* open_upstream(const char* file, const llama_model* model, const Choice& choice,
                            Progress& progress) {
  std::string hindrance = upstream::absence();
  if (hindrance.empty()) {
    report(GGML_LOG_LEVEL_WARN,
           fmt::format("llama.cpp's own libmtmd serves this model. {}", choice.objection));
    mtmd_context_params params = progress.params;
    params.progress_callback_user_data = &progress;
    params.progress_callback = [](float done, void* user) {
      return static_cast<Progress*>(user)->goes_on(done);
    };
    if (mtmd_context* context = upstream::call<::mtmd_init_from_file>(file, model, params))
      return context;
    progress.require_uncancelled();
    hindrance = "it has failed to load it";
  }
  const std::string cause = fmt::format("{}. llama.cpp's own libmtmd would serve it, but {}",
                                        choice.objection, hindrance);
  require(choice.planner.has_value(), cause);
  report(GGML_LOG_LEVEL_WARN, cause);
  return nullptr;
}

void start(const Encoder& encoder, percepta_modality modality, bool warms_up) {
  const percepta_tower_info* tower = encoder.tower(modality);
  if (tower == nullptr) return;
  if (warms_up) encoder.load(modality);
  const percepta_encoder_info& info = encoder.info();
  report(settings::level_of_news(),
         fmt::format("{} on {} in {} ({}), {} threads: Percepta serves this model's {}",
                     tower->family, info.device, percepta_precision_name(info.precision),
                     info.kernels, info.threads, modality == PERCEPTA_SOUND ? "audio" : "images"));
}

/// The program has sized its batches for the rows that we told it of.
mtmd_context_params for_companion(mtmd_context_params params, const Planner& planner) {
  const percepta_tower_info* tower = planner.encoder().tower(PERCEPTA_PICTURE);
  if (tower != nullptr && tower->non_causal != 0 && params.image_max_tokens <= 0)
    params.image_max_tokens = std::max(planner.most_rows(), params.image_min_tokens);
  return params;
}

}  // namespace

const char* own::mtmd_default_marker() { return "<__media__>"; }

mtmd_context_params own::mtmd_context_params_default() {
  return {.use_gpu = true,
          .print_timings = true,
          .n_threads = 4,
          .media_marker = mtmd_default_marker(),
          .flash_attn_type = LLAMA_FLASH_ATTN_TYPE_AUTO,
          .warmup = true,
          .image_min_tokens = -1,
          .image_max_tokens = -1,
          .batch_max_tokens = 1024};
}

mtmd_context* own::mtmd_init_from_file(const char* file, const llama_model* model,
                                       mtmd_context_params params) {
  require(params.image_marker == nullptr, "image_marker is no longer read; set media_marker");
  require(params.media_marker != nullptr && *params.media_marker != '\0',
          "media_marker must not be empty");
  Progress progress{params};
  progress.tell(0);
  const Choice choice = choose(file, model, params);
  if (!choice.objection.empty()) {
    if (mtmd_context* context = open_upstream(file, model, choice, progress)) return context;
  }
  const Planner& planner = *choice.planner;
  for (const percepta_modality modality : kTowers)
    start(planner.encoder(), modality, params.warmup);
  planner.explain(params);
  progress.tell(1);
  return as_handle<mtmd_context*>(
      new Context{.planner = planner,
                  .companion = {file, model, for_companion(params, planner)},
                  .vocabulary = model != nullptr ? llama_model_get_vocab(model) : nullptr,
                  .width = model != nullptr ? llama_model_n_embd_inp(model) : 0,
                  .marker = params.media_marker,
                  .uses_mrope = has_mrope(model),
                  .most_batch_rows = params.batch_max_tokens});
}

void own::mtmd_free(Context* context) { delete context; }

bool own::mtmd_decode_use_non_causal(const Context* context, const Chunk* chunk) {
  const bool is_sound = chunk != nullptr && chunk->type == MTMD_INPUT_CHUNK_TYPE_AUDIO;
  const percepta_tower_info* tower =
      context->encoder().tower(is_sound ? PERCEPTA_SOUND : PERCEPTA_PICTURE);
  return tower != nullptr && tower->non_causal != 0;
}

bool own::mtmd_decode_use_mrope(const Context* context) { return context->uses_mrope; }

bool own::mtmd_support_vision(const Context* context) {
  return context->encoder().tower(PERCEPTA_PICTURE) != nullptr;
}

bool own::mtmd_support_audio(const Context* context) {
  return context->encoder().tower(PERCEPTA_SOUND) != nullptr;
}

/// Upstream shows a clip's frames to any model that sees.
bool own::mtmd_helper_support_video(const Context* context) {
  if (context == nullptr || !mtmd_support_vision(context)) return false;
  return context->encoder().tower(PERCEPTA_VIDEO) != nullptr || upstream::absence().empty();
}

int own::mtmd_get_audio_sample_rate(const Context* context) {
  return mtmd_support_audio(context) ? context->planner.sample_rate() : -1;
}

const char* own::mtmd_get_marker(const Context* context) { return context->marker.c_str(); }

// A model that makes speech is never ours.
bool own::mtmd_helper_model_can_chat(const llama_context* /*model*/, const Context* /*context*/) {
  return true;
}
mtmd_gen_audio_info own::mtmd_gen_audio_get_info(const Context* /*context*/) {
  return {.type = MTMD_GEN_AUDIO_TYPE_NONE};
}

mtmd_caps own::mtmd_get_cap_from_file(const char* file) {
  if (ProjectorFile(file).is_gguf() && upstream::absence().empty())
    return upstream::call<::mtmd_get_cap_from_file>(file);
  const Encoder encoder(file);
  return {.inp_vision = encoder.tower(PERCEPTA_PICTURE) != nullptr,
          .inp_audio = encoder.tower(PERCEPTA_SOUND) != nullptr};
}

}  // namespace percepta::mtmd
