// Encoders and plans in words.
#pragma once

#include "cli/console.h"

namespace percepta::cli {

/// The device, its kernels, the precision and the threads.
std::string engine_text(const Encoder& encoder);

/// Such as "640 x 427 pixels, 4 x 3 tiles and an overview".
std::string input_text(const Plan& plan);
/// The first numbers, for a result that is not kept.
void print_first_row(const float* rows, int64_t width);

}  // namespace percepta::cli
