#include "backends/ggml/self_test.h"

#include <cmath>
#include <numeric>
#include <random>

#include "backends/ggml/tensors.h"
#include "base/error.h"

namespace percepta::backends::ggml {

void require_right_products(ggml_backend_t device, std::string_view name) {
  constexpr int64_t kInputs = 64;
  constexpr int64_t kOutputs = 100;
  constexpr int64_t kRows = 97;
  // Small whole numbers, whose sums are exact in whatever type the device rounds them to.
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed,cert-msc32-c,cert-msc51-cpp)
  const auto draw = [&](int64_t rows) {
    std::vector<float> values(rows * kInputs);
    for (float& value : values) value = static_cast<float>(random() % 5) - 2;
    return values;
  };
  const std::vector<float> weights = draw(kOutputs);
  const std::vector<float> rows = draw(kRows);

  const ggml_context_ptr context(ggml_init(
      {.mem_size = 3 * ggml_tensor_overhead() + ggml_graph_overhead(), .no_alloc = true}));
  Tensor a = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, kInputs, kOutputs);
  Tensor b = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, kInputs, kRows);
  Tensor product = ggml_mul_mat(context.get(), a, b);
  sum_in_f32(product);
  if (!ggml_backend_supports_op(device, product)) return;
  ggml_cgraph* const graph = ggml_new_graph(context.get());
  ggml_build_forward_expand(graph, product);
  const ggml_backend_buffer_ptr memory(ggml_backend_alloc_ctx_tensors(context.get(), device));
  if (!memory) fail_for_memory(device);
  ggml_backend_tensor_set(a, weights.data(), 0, ggml_nbytes(a));
  ggml_backend_tensor_set(b, rows.data(), 0, ggml_nbytes(b));
  if (const ggml_status status = ggml_backend_graph_compute(device, graph);
      status != GGML_STATUS_SUCCESS)
    fail(Fault::kInternal, "{}: {}", name, ggml_status_to_string(status));
  std::vector<float> result(kRows * kOutputs);
  ggml_backend_tensor_get(product, result.data(), 0, ggml_nbytes(product));

  for (int64_t i = 0; i < std::ssize(result); ++i) {
    const float* row = &rows[i / kOutputs * kInputs];
    const float sum =
        std::inner_product(row, row + kInputs, &weights[i % kOutputs * kInputs], 0.0F);
    if (std::abs(result[i] - sum) < 0.5F) continue;
    fail(Fault::kArgument,
         "{} multiplies matrices wrongly, by a fault of its driver or of ggml; on Vulkan set "
         "GGML_VK_DISABLE_COOPMAT=1, or else update the driver or choose another device",
         name);
  }
}

}  // namespace percepta::backends::ggml
