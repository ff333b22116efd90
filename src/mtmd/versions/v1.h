// llama.cpp 1.0, in llama-cpp-python 0.3.38.
#pragma once

#include "mtmd/handle.h"
#include "mtmd/versions/layouts.h"

PERCEPTA_LAYOUT(mtmd_helper_video_init_params, PERCEPTA_FIELD(float, fps_target),
                PERCEPTA_FIELD(const char*, ffmpeg_bin_dir),
                PERCEPTA_FIELD(int64_t, timestamp_interval_ms), PERCEPTA_FIELD(bool, no_soundtrack),
                PERCEPTA_FIELD(const mtmd_helper_video_decoder*, decoder))
PERCEPTA_LAYOUT(mtmd_helper_cap, PERCEPTA_FIELD(bool, chat), PERCEPTA_FIELD(bool, vision),
                PERCEPTA_FIELD(bool, audio), PERCEPTA_FIELD(bool, video),
                PERCEPTA_FIELD(bool, audio_stream), PERCEPTA_FIELD(bool, audio_duplex),
                PERCEPTA_FIELD(bool, text_gen), PERCEPTA_FIELD(bool, audio_gen),
                PERCEPTA_FIELD(bool, audio_gen_spk_ref))

namespace percepta::mtmd::own {

mtmd_memory_usage mtmd_get_memory_usage(const char* file, mtmd_context_params params);
bool mtmd_support_audio_stream(const Context* context);
mtmd_helper_cap mtmd_helper_get_capabilities(const llama_model* model, const Context* context);
bool mtmd_bitmap_is_voice(const Bitmap* bitmap);
void mtmd_bitmap_set_is_video(Bitmap* bitmap, bool is_video);

}  // namespace percepta::mtmd::own
