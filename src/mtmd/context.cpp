// Opening a model, and what it asks of the language model.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "mtmd/handles.h"

namespace percepta::mtmd {
namespace {

std::string_view variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

percepta_precision precision_asked() {
  const std::string_view wanted = variable("PERCEPTA_PRECISION", "auto");
  const auto all = precisions();
  const auto found =
      std::ranges::find_if(all, [&](const auto& each) { return each.first == wanted; });
  std::string names;
  for (const auto& [name, precision] : all) names += (names.empty() ? "" : ", ") + name;
  require(found != all.end(),
          fmt::format("PERCEPTA_PRECISION is '{}', but must be one of {}", wanted, names));
  return found->second;
}

int64_t cache_bytes_asked() {
  const std::string_view text = variable("PERCEPTA_CACHE_MB", "256");
  uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  require(error == std::errc() && end == text.end(),
          fmt::format("PERCEPTA_CACHE_MB is '{}', but must be a whole number", text));
  return int64_t{megabytes} * 1'000'000;
}

Options options_of(const mtmd_context_params& params) {
  return {.precision = precision_asked(),
          .device = params.use_gpu ? std::string(variable("PERCEPTA_DEVICE", "auto")) : "cpu",
          .threads = std::max(params.n_threads, 0),
          .min_tokens = std::max(params.image_min_tokens, 0),
          .max_tokens = std::max(params.image_max_tokens, 0),
          .log =
              [](percepta_log_level level, std::string_view message) {
                report(level == PERCEPTA_WARNING ? GGML_LOG_LEVEL_WARN : GGML_LOG_LEVEL_INFO,
                       message);
              },
          .cache_bytes = std::max<int64_t>(cache_bytes_asked(), 1)};
}

std::map<const percepta_tower_info*, percepta_modality> towers_of(const Encoder& encoder) {
  std::map<const percepta_tower_info*, percepta_modality> towers;
  for (const percepta_modality modality : {PERCEPTA_PICTURE, PERCEPTA_SOUND})
    towers.emplace(encoder.tower(modality), modality);
  towers.erase(nullptr);
  return towers;
}

void require_partners(const char* file, const percepta_tower_info& tower,
                      const llama_model* model) {
  require(tower.cross_attention == 0,
          fmt::format("{}: a {} model's rows are for cross-attention, which llama.cpp lacks", file,
                      tower.family));
  require(tower.added_to_tokens == 0,
          fmt::format("{}: a {} model's rows are added to its tokens, which needs the streaming "
                      "interface of llama.cpp's own libmtmd",
                      file, tower.family));
  const int64_t width = model != nullptr ? llama_model_n_embd_inp(model) : tower.width;
  require(width == tower.width, fmt::format("{}: its rows are {} wide, but the language model "
                                            "takes {}; use the mmproj that belongs to it",
                                            file, tower.width, width));
}

bool has_mrope(const llama_model* model) {
  const llama_rope_type type =
      model != nullptr ? llama_model_rope_type(model) : LLAMA_ROPE_TYPE_NONE;
  return type == LLAMA_ROPE_TYPE_MROPE || type == LLAMA_ROPE_TYPE_IMROPE;
}

}  // namespace
}  // namespace percepta::mtmd

using namespace percepta;        // NOLINT(google-build-using-namespace)
using namespace percepta::mtmd;  // NOLINT(google-build-using-namespace)

const char* mtmd_default_marker() { return "<__media__>"; }

mtmd_context_params mtmd_context_params_default() {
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

mtmd_context* mtmd_init_from_file(const char* mmproj_fname, const llama_model* text_model,
                                  const mtmd_context_params ctx_params) {
  return or_else(nullptr, [&] {
    const auto progress = [&](float done) {
      require(ctx_params.progress_callback == nullptr ||
                  ctx_params.progress_callback(done, ctx_params.progress_callback_user_data),
              "loading was cancelled");
    };
    require(ctx_params.image_marker == nullptr, "image_marker is no longer read; set media_marker");
    require(ctx_params.media_marker != nullptr && *ctx_params.media_marker != '\0',
            "media_marker must not be empty");
    require(ctx_params.cb_eval == nullptr,
            "cb_eval watches ggml's graphs, which Percepta does not use; leave it NULL");
    progress(0);
    const Encoder encoder(mmproj_fname, options_of(ctx_params));
    const percepta_encoder_info& info = encoder.info();
    for (const auto& [tower, modality] : towers_of(encoder)) {
      require_partners(mmproj_fname, *tower, text_model);
      if (ctx_params.warmup) encoder.load(modality);
      report(GGML_LOG_LEVEL_INFO, fmt::format("{} on {} ({}), {} threads", tower->family,
                                              info.device, info.kernels, info.threads));
    }
    progress(1);
    return new mtmd_context{
        .encoder = encoder,
        .vocabulary = text_model != nullptr ? llama_model_get_vocab(text_model) : nullptr,
        .marker = ctx_params.media_marker,
        .uses_mrope = has_mrope(text_model),
        .prints_timings = ctx_params.print_timings,
        .most_batch_rows = ctx_params.batch_max_tokens};
  });
}

void mtmd_free(mtmd_context* ctx) { delete ctx; }

bool mtmd_decode_use_non_causal(const mtmd_context* ctx, const mtmd_input_chunk* chunk) {
  const bool is_sound = chunk != nullptr && chunk->type == MTMD_INPUT_CHUNK_TYPE_AUDIO;
  const percepta_tower_info* tower =
      is_sound ? ctx->encoder.info().sound : ctx->encoder.info().picture;
  return tower != nullptr && tower->non_causal != 0;
}

bool mtmd_decode_use_mrope(const mtmd_context* ctx) { return ctx->uses_mrope; }
bool mtmd_support_vision(const mtmd_context* ctx) { return ctx->encoder.info().picture != nullptr; }
bool mtmd_support_audio(const mtmd_context* ctx) { return ctx->encoder.info().sound != nullptr; }
int mtmd_get_audio_sample_rate(const mtmd_context* ctx) {
  return mtmd_support_audio(ctx) ? sample_rate_of(ctx->encoder) : -1;
}
const char* mtmd_get_marker(const mtmd_context* ctx) { return ctx->marker.c_str(); }

mtmd_caps mtmd_get_cap_from_file(const char* mmproj_fname) {
  return or_else({}, [&] {
    const Encoder encoder(mmproj_fname);
    return mtmd_caps{encoder.info().picture != nullptr, encoder.info().sound != nullptr};
  });
}

std::map<ggml_backend_dev_t, size_t> mtmd_get_memory_usage(const char* mmproj_fname,
                                                           mtmd_context_params ctx_params) {
  return or_else({}, [&] {
    constexpr int kPhotoSide = 2048;
    const Encoder encoder(mmproj_fname, options_of(ctx_params));
    size_t bytes = cache_bytes_asked();
    for (const auto& [tower, modality] : towers_of(encoder)) {
      const Plan plan = modality == PERCEPTA_PICTURE
                            ? encoder.plan_pixels(nullptr, kPhotoSide, kPhotoSide)
                            : encoder.plan_samples(nullptr, 30, 1);
      bytes += tower->weight_bytes + plan.info().working_bytes;
    }
    return std::map<ggml_backend_dev_t, size_t>{
        {ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU), bytes}};
  });
}
