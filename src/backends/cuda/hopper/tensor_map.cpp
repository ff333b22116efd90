#include "backends/cuda/hopper/tensor_map.h"

#include <array>

#include "backends/cuda/resources.h"

namespace percepta::backends::cuda::hopper {

CUtensorMap tensor_map_of(const Matrix& x, Box box, int heads) {
  static auto* const kEncode =
      driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  const auto wide = [](int64_t value) { return static_cast<cuuint64_t>(value); };
  const auto narrow = [](int64_t value) { return static_cast<cuuint32_t>(value); };
  const int width = x.columns / heads;
  const std::array sizes{wide(width), wide(heads), wide(x.rows)};
  const std::array strides{wide((heads > 1 ? width : x.stride) * x.value_bytes()),
                           wide(x.stride * x.value_bytes())};
  const std::array box_sizes{narrow(box.row_bytes / x.value_bytes()), narrow(1), narrow(box.rows)};
  const std::array<cuuint32_t, 3> steps{1, 1, 1};
  CUtensorMap map{};
  if (kEncode == nullptr ||
      kEncode(&map, x.is_bf16 ? CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 : CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
              3, x.data, sizes.data(), strides.data(), box_sizes.data(), steps.data(),
              CU_TENSOR_MAP_INTERLEAVE_NONE,
              box.row_bytes == 128 ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
              CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
    fail(Fault::kInternal, "CUDA refuses a tensor map of [{}, {}]; use the cpu device", x.rows,
         x.columns);
  }
  return map;
}

}  // namespace percepta::backends::cuda::hopper
