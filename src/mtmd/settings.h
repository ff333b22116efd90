// What the environment and the command line ask of Percepta.
#pragma once

#include <ggml.h>

#include "percepta/percepta.hpp"

namespace percepta::mtmd {

/// llama.cpp's programs ask for this rate unless they are told otherwise.
constexpr float kUsualFrameRate = 4;
/// The default that other programs are given. It is the next float, so that a 4 of theirs counts.
constexpr float kNoFrameRate = 0x1.000002p2F;

namespace settings {

Options options();
/// The level at which Percepta's use is logged. llama.cpp's programs show only warnings by default.
ggml_log_level level_of_news();
bool has_background();
/// Whether the user asked for this rate of a clip's frames, which then replaces the model's own.
bool is_chosen_frame_rate(float rate);
/// Whether the user asked for this limit on a picture's rows. A program may set one to fit its
/// batch.
bool is_chosen_token_limit(int limit);

}  // namespace settings
}  // namespace percepta::mtmd
