#include "ggml_device/product.h"

#include "ggml_device/projector.h"
#include "ggml_device/row_ops.h"

namespace percepta::ggml_device {
namespace {

/// A product with the nodes that are fused into it.
struct FusedProduct {
  graph::Linear op;
  std::vector<cpu::Matrix> inputs;  ///< The rows, and the residual if there is one.
  const Tensor* last = nullptr;
};

void fuse_followers(FusedProduct& product, const Split& split, Weights& weights) {
  // ggml may put a follower's result where the rows are, since it takes them to be used up by then.
  const auto follower = [&]() -> const Tensor* {
    const Tensor* const next = split.follower_of(*product.last);
    if (next == nullptr || next->shape != product.last->shape) return nullptr;
    const std::optional<cpu::Matrix> output = Strided(*next).as_matrix();
    return output && !overlap(*output, product.inputs[0]) ? next : nullptr;
  };
  if (const Tensor* const next = follower()) {
    const Tensor* const bias = vector_operand(*next, "ADD", *product.last);
    if (bias != nullptr && is_packable(*bias)) {
      product.op.main.bias = weights.of(*bias);
      product.last = next;
    }
  }
  if (const Tensor* const next = follower()) {
    if (const std::optional<graph::Activation> activation = activation_of(*next)) {
      product.op.activation = *activation;
      product.last = next;
    }
  }
  if (const Tensor* const next = follower();
      next != nullptr && op_of(*next) == "ADD" && uses_only(*next, 2)) {
    const Tensor& other = *next->sources[next->sources[0] == product.last ? 1 : 0];
    const std::optional<cpu::Matrix> residual = Strided(other).as_matrix();
    if (residual && other.shape == next->shape &&
        may_overwrite(*residual, Strided(*next).as_matrix().value())) {
      product.inputs.push_back(*residual);
      product.last = next;
    }
  }
}

bool is_only_multiplied(const Tensor& weight, const Split& split) {
  const std::span users = split.users_of(weight);
  return weight.viewed == nullptr && !users.empty() &&
         std::ranges::all_of(users, [&](const Tensor* user) {
           return is_product(*user) && &root_of(*user->sources[1]) != &weight;
         });
}

}  // namespace

bool is_plain_multiplication(const Tensor& node) {
  constexpr int kPrecisionOfSums = 0;  // The kernels' are as wide as any that it can ask for.
  return op_of(node) == "MUL_MAT" && uses_only(node, 2, {kPrecisionOfSums});
}

bool is_product(const Tensor& node) {
  return is_plain_multiplication(node) && is_packable(*node.sources[0]) &&
         Strided(*node.sources[1]).has_floats() && Strided(node).as_matrix();
}

void run_product(Tensor& node, Split& split, Engine& engine) {
  Tensor& weight = *node.sources[0];
  const bool is_sensitive = needs_f32(weight);
  const cpu::Type type = is_sensitive ? cpu::Type::kF32 : engine.context().stored;
  const Strided rows(*node.sources[1]);
  std::optional<cpu::Matrix> x = rows.as_matrix();
  if (!x || type != cpu::Type::kF32 || x->stride != x->columns)
    x = engine.staged_input().copy(rows, 1, type, engine.context());

  const bool is_kept = stays_packed(weight, engine.context().precision);
  const graph::Weight source = is_kept ? engine.weights().of(weight) : source_of(weight);
  FusedProduct product{
      {.main = {source, nullptr, is_sensitive, needs_16_bits(weight)}}, {*x}, &node};
  fuse_followers(product, split, engine.weights());
  engine.run(*cpu::make_step(product.op, x->rows, engine.context(), engine.context().threads),
             product.inputs, Strided(*product.last).as_matrix().value());
  split.skip_to(*product.last);
  if (is_kept && is_only_multiplied(weight, split)) engine.weights().discard_original(weight);
}

}  // namespace percepta::ggml_device
