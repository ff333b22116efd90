// The ops between the products that the kernels run faster than ggml does.
#pragma once

#include <optional>

#include "ggml_device/engine.h"
#include "ggml_device/split.h"

namespace percepta::ggml_device {

/// The activation that the node applies to its one source, if that is all that it does.
std::optional<graph::Activation> activation_of(const Tensor& node);

/// If the node is `op` of `rows` and one dense row of f32, which serves all of them, returns that.
const Tensor* vector_operand(const Tensor& node, std::string_view op, const Tensor& rows);

/// Runs a norm with its gain and bias, an activation, a gate or a clamp. Returns false, and does
/// nothing, for any other node.
bool run_row_op(const Tensor& node, Split& split, Engine& engine);

}  // namespace percepta::ggml_device
