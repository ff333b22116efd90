// llama.cpp 0.5, in llama-cpp-python 0.3.36.
#pragma once

#include "mtmd/versions/layouts.h"

PERCEPTA_LAYOUT(mtmd_helper_video_init_params, PERCEPTA_FIELD(float, fps_target),
                PERCEPTA_FIELD(const char*, ffmpeg_bin_dir),
                PERCEPTA_FIELD(int64_t, timestamp_interval_ms))

namespace percepta::mtmd::own {

std::map<ggml_backend_dev_t, size_t> mtmd_get_memory_usage(const char* file,
                                                           mtmd_context_params params);

}  // namespace percepta::mtmd::own
