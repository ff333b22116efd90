// What the device knows of llama.cpp's projectors, which is only the names of their tensors.
#pragma once

#include "ggml_device/abi.h"

namespace percepta::ggml_device {

/// Whether the node is part of an encoder of pictures or sound. The device is offered the language
/// model's nodes too, and those of a speech generator, which work on one row at a time.
bool belongs_to_encoder(const Tensor& node);

/// Whether the weight's product is in f32 at every precision. A patch embedding's rounding would be
/// amplified, and a router's would choose other experts.
bool needs_f32(const Tensor& weight);

/// Whether the weight is one that `nn::Blocks` would keep out of int8.
bool needs_16_bits(const Tensor& weight);

}  // namespace percepta::ggml_device
