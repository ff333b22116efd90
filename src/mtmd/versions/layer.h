// What the core asks of the layer for one version of llama.cpp.
#pragma once

#include <mtmd-helper.h>

#include <string_view>

namespace percepta::mtmd::layer {

/// Whether a limit that an mmproj states replaces llama.cpp's ceiling on a picture's rows.
bool files_lift_ceilings();
bool has_custom_decoder(const mtmd_helper_init_opt& options);
/// Whether it is worth asking llama.cpp's own libmtmd to read this file.
bool may_decode(std::string_view bytes, const mtmd_helper_init_opt& options);

}  // namespace percepta::mtmd::layer
