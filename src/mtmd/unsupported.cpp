// Video and speech output. Clients link to these, so they exist, and say what is missing.
#include "mtmd/handles.h"

namespace {

template <class Result>
Result no_video(Result failure) {
  percepta::mtmd::report(
      GGML_LOG_LEVEL_ERROR,
      "video is not supported; give frames as pictures, or use llama.cpp's own libmtmd");
  return failure;
}

template <class Result>
Result no_speech(Result failure) {
  percepta::mtmd::report(GGML_LOG_LEVEL_ERROR,
                         "speech output is not supported; use llama.cpp's own libmtmd for it");
  return failure;
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter)
bool mtmd_helper_support_video(const mtmd_context*) { return false; }
mtmd_helper_video_init_params mtmd_helper_video_init_params_default() { return {4, nullptr, 5000}; }
mtmd_helper_video* mtmd_helper_video_init(const mtmd_context*, const char*,
                                          mtmd_helper_video_init_params) {
  return no_video(nullptr);
}
mtmd_helper_video* mtmd_helper_video_init_from_buf(const mtmd_context*, const unsigned char*,
                                                   size_t, mtmd_helper_video_init_params) {
  return no_video(nullptr);
}
void mtmd_helper_video_free(mtmd_helper_video*) {}
mtmd_helper_video_info mtmd_helper_video_get_info(const mtmd_helper_video*) {
  return no_video(mtmd_helper_video_info{});
}
int32_t mtmd_helper_video_read_next(mtmd_helper_video*, mtmd_bitmap**, char**) {
  return no_video(-2);
}

mtmd_gen_audio_info mtmd_gen_audio_get_info(const mtmd_context*) {
  return {MTMD_GEN_AUDIO_TYPE_NONE};
}
mtmd_gen_inp mtmd_gen_inp_default(const mtmd_context*) { return {}; }
int32_t mtmd_gen_audio_process(mtmd_context*, const mtmd_gen_inp*, mtmd_gen_out*) {
  return no_speech(1);
}
mtmd_helper_gen_audio* mtmd_helper_gen_audio_init(llama_context*, mtmd_context*) {
  return no_speech(nullptr);
}
void mtmd_helper_gen_audio_free(mtmd_helper_gen_audio*) {}
void mtmd_helper_gen_audio_reset(mtmd_helper_gen_audio*) {}
int32_t mtmd_helper_gen_audio_set_input(mtmd_helper_gen_audio*, const mtmd_helper_gen_audio_inp*) {
  return no_speech(1);
}
int32_t mtmd_helper_gen_audio_step_prompt(mtmd_helper_gen_audio*, int32_t) { return no_speech(-1); }
int32_t mtmd_helper_gen_audio_step_gen(mtmd_helper_gen_audio*, llama_token, const float*,
                                       const float**, bool*) {
  return no_speech(1);
}
int32_t mtmd_helper_gen_audio_get_output(mtmd_helper_gen_audio*, int32_t*, const char**, size_t*,
                                         int64_t*) {
  return no_speech(1);
}
// NOLINTEND(readability-named-parameter)
