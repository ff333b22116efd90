#pragma once

#include <ggml-backend.h>

#include <string_view>

namespace percepta::backends::ggml {

/// Fails if the device gets a matrix product wrong. With cooperative matrices, ggml 0.12 on Mesa
/// 26.2's lavapipe does, and says nothing, where the sizes do not fill its tiles.
void require_right_products(ggml_backend_t device, std::string_view name);

}  // namespace percepta::backends::ggml
