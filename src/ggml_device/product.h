#pragma once

#include "ggml_device/engine.h"
#include "ggml_device/split.h"

namespace percepta::ggml_device {

/// Whether the node multiplies two matrices, and asks for no precision of their values.
bool is_plain_multiplication(const Tensor& node);
/// Whether the node multiplies a matrix of weights by rows, in a form that the kernels take.
bool is_product(const Tensor& node);

/// Runs such a node, with the bias, the activation and the residual that follow it.
void run_product(Tensor& node, Split& split, Engine& engine);

}  // namespace percepta::ggml_device
