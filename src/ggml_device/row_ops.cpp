#include "ggml_device/row_ops.h"

namespace percepta::ggml_device {
namespace {

using graph::Activation;

struct NamedActivation {
  std::string_view alone;
  std::string_view as_gate;
  Activation activation;
};
/// tanh is left to ggml. It caps scores, which magnifies the error that the kernel has near zero.
constexpr std::array kActivations{
    NamedActivation{"GELU", "GEGLU", Activation::kGeluTanh},
    NamedActivation{"GELU_ERF", "GEGLU_ERF", Activation::kGelu},
    NamedActivation{"GELU_QUICK", "GEGLU_QUICK", Activation::kQuickGelu},
    NamedActivation{"SILU", "SWIGLU", Activation::kSilu},
    NamedActivation{"RELU", "REGLU", Activation::kRelu},
    NamedActivation{"SIGMOID", {}, Activation::kSigmoid},
};

std::optional<Activation> find_activation(const Tensor& node,
                                          std::string_view NamedActivation::* name) {
  const auto* const found = std::ranges::find(kActivations, op_of(node), name);
  return found != kActivations.end() ? std::optional(found->activation) : std::nullopt;
}

/// Has the threads call `kernel(rows)` on runs of the output's rows.
template <class Kernel>
void for_rows(Engine& engine, const cpu::Matrix& output, const Kernel& kernel) {
  engine.team().flush();
  cpu::Frame{.output = output, .threads = engine.context().threads}.for_rows(
      [&](graph::Range rows, int /*worker*/) { kernel(rows); });
}

void run_norm(const Tensor& node, const cpu::Matrix& x, Split& split, Engine& engine) {
  const Tensor* last = &node;
  const auto fuse = [&](std::string_view op) -> const float* {
    const Tensor* const next = split.follower_of(*last);
    const Tensor* const vector = next != nullptr ? vector_operand(*next, op, *last) : nullptr;
    if (vector == nullptr) return nullptr;
    // A vector that was computed might lie where the result will.
    const std::optional<cpu::Matrix> output = Strided(*next).as_matrix();
    if (!output || !may_overwrite(x, *output) || !is_weight(*vector)) return nullptr;
    last = next;
    return reinterpret_cast<const float*>(vector->data);
  };
  const cpu::NormSettings settings{.centred = op_of(node) == "NORM",
                                   .epsilon = float_parameter(node, 0),
                                   .gain = fuse("MUL"),
                                   .bias = fuse("ADD")};
  const cpu::Matrix output = Strided(*last).as_matrix().value();
  for_rows(engine, output, [&](graph::Range rows) {
    cpu::row_kernels().norm(x.part(rows), settings, output.part(rows));
  });
  split.skip_to(*last);
}

/// A gate has two sources, or one whose rows hold both halves.
bool run_gate(const Tensor& node, const cpu::Matrix& x, const cpu::Matrix& output, Engine& engine) {
  constexpr int kIsSwapped = 1;
  const std::optional<Activation> activation = find_activation(node, &NamedActivation::as_gate);
  if (!activation || !uses_only(node, 2, {0, kIsSwapped})) return false;
  cpu::Matrix gate = x;
  std::optional<cpu::Matrix> factor;
  if (node.sources[1] != nullptr) {
    factor = Strided(*node.sources[1]).as_matrix();
  } else {
    const int64_t half = output.columns;
    const bool is_swapped = node.parameters[kIsSwapped] != 0;
    gate = x.part({0, x.rows}, {is_swapped ? half : 0, half});
    factor = x.part({0, x.rows}, {is_swapped ? 0 : half, half});
  }
  if (!factor) return false;
  for_rows(engine, output, [&](graph::Range rows) {
    cpu::row_kernels().finish(
        {.values = gate.part(rows), .activation = *activation, .factor = factor->part(rows)},
        output.part(rows));
  });
  return true;
}

}  // namespace

std::optional<Activation> activation_of(const Tensor& node) {
  return uses_only(node, 1, {0}) ? find_activation(node, &NamedActivation::alone) : std::nullopt;
}

const Tensor* vector_operand(const Tensor& node, std::string_view op, const Tensor& rows) {
  if (op_of(node) != op || !uses_only(node, 2) || node.sources[0] != &rows) return nullptr;
  const std::optional<cpu::Matrix> vector = Strided(*node.sources[1]).as_matrix();
  return vector && vector->rows == 1 && vector->columns == rows.shape[0] ? node.sources[1]
                                                                         : nullptr;
}

bool run_row_op(const Tensor& node, Split& split, Engine& engine) {
  if (node.sources[0] == nullptr) return false;
  const std::optional<cpu::Matrix> x = Strided(*node.sources[0]).as_matrix();
  const std::optional<cpu::Matrix> output = Strided(node).as_matrix();
  if (!x || !output) return false;
  const std::string_view op = op_of(node);
  if ((op == "NORM" || op == "RMS_NORM") && uses_only(node, 1, {0})) {
    run_norm(node, *x, split, engine);
  } else if (op == "CLAMP" && uses_only(node, 1, {0, 1})) {
    for_rows(engine, *output, [&](graph::Range rows) {
      cpu::row_kernels().clamp(x->part(rows), float_parameter(node, 0), float_parameter(node, 1),
                               output->part(rows));
    });
  } else if (const std::optional<Activation> activation = activation_of(node)) {
    for_rows(engine, *output, [&](graph::Range rows) {
      cpu::row_kernels().finish({.values = x->part(rows), .activation = *activation},
                                output->part(rows));
    });
  } else {
    return run_gate(node, *x, *output, engine);
  }
  return true;
}

}  // namespace percepta::ggml_device
