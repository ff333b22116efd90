#pragma once

namespace percepta::ggml_device {

/// Fails unless the host's structures are laid out as abi.h says. ggml has changed them without
/// raising the version of its interface, so each is tried through the host's own functions.
void check_layouts();

}  // namespace percepta::ggml_device
