// The calls of cuBLASLt that the back end makes: D = epilogue(α Aᵀ B + β C + bias), column-major.
// They check what the real library demands of alignment and overlap.
#include <cublasLt.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "base/numbers.h"
#include "observer.h"
#include "runtime.h"

struct cublasLtContext {};

namespace percepta::cuda_emulation {
namespace {

struct MatrixLayout {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t stride;

  int64_t element_bytes() const { return type == CUDA_R_16BF ? 2 : 4; }
  int64_t bytes() const { return ((columns - 1) * stride + rows) * element_bytes(); }
};

struct Operation {
  int32_t transposes_a = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

const MatrixLayout& layout_of(cublasLtMatrixLayout_t handle) {
  return *reinterpret_cast<const MatrixLayout*>(handle);
}

struct Operand : MatrixLayout {
  std::byte* data;

  Operand(const MatrixLayout& layout, const void* values)
      : MatrixLayout(layout), data(static_cast<std::byte*>(const_cast<void*>(values))) {
    if (reinterpret_cast<uintptr_t>(data) % 16 != 0 || stride * element_bytes() % 16 != 0)
      report_fault("cuBLASLt: a matrix lacks the alignment of 16 bytes that was promised");
    if (stride < rows || !is_device_memory(data, bytes()))
      report_fault("cuBLASLt: a matrix is not in the device's memory");
  }

  bool overlaps(const Operand& other) const {
    return data < other.data + other.bytes() && other.data < data + bytes();
  }

  std::vector<float> dense() const {
    std::vector<float> values;
    values.reserve(rows * columns);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t i = column * stride; i < column * stride + rows; ++i) {
        values.push_back(type == CUDA_R_16BF ? to_float(reinterpret_cast<const Bf16*>(data)[i])
                                             : reinterpret_cast<const float*>(data)[i]);
      }
    }
    return values;
  }

  void set(int64_t row, int64_t column, float value) const {
    if (type == CUDA_R_16BF) {
      reinterpret_cast<Bf16*>(data)[column * stride + row] = to_bf16(value);
    } else {
      reinterpret_cast<float*>(data)[column * stride + row] = value;
    }
  }
};

struct Matmul {
  Operation operation;
  float alpha;
  Operand a;
  Operand b;
  float beta;
  Operand c;
  Operand d;

  void operator()() const {
    const std::vector<float> left = a.dense();
    const std::vector<float> right = b.dense();
    const std::vector<float> added = beta != 0 ? c.dense() : std::vector<float>(d.rows * d.columns);
    const std::vector<float> bias =
        (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0
            ? Operand({d.type, d.rows, 1, d.rows}, operation.bias).dense()
            : std::vector<float>(d.rows);
    const int64_t depth = a.rows;
    for (int64_t column = 0; column < d.columns; ++column) {
      for (int64_t row = 0; row < d.rows; ++row) {
        const float* const first = &left[row * depth];
        const double sum = std::transform_reduce(first, first + depth, &right[column * depth], 0.0,
                                                 std::plus(), std::multiplies<double>());
        float x = alpha * static_cast<float>(sum) + beta * added[column * d.rows + row] + bias[row];
        if ((operation.epilogue & CUBLASLT_EPILOGUE_GELU) != 0)
          x *= (1 + std::tanh(0.7978846F * (x + 0.044715F * x * x * x))) / 2;
        d.set(row, column, x);
      }
    }
  }
};

template <class Object, class Handle>
cublasStatus_t create(Handle* handle, Object object) {
  *handle = reinterpret_cast<Handle>(new Object(object));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Object>
cublasStatus_t destroy(void* handle) {
  delete static_cast<Object*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Value>
cublasStatus_t assign(Value& to, const void* value, size_t bytes) {
  if (bytes != sizeof to) return CUBLAS_STATUS_INVALID_VALUE;
  to = *static_cast<const Value*>(value);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace
}  // namespace percepta::cuda_emulation

using namespace percepta::cuda_emulation;  // NOLINT(google-build-using-namespace)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "the emulation refused a call";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return create(handle, cublasLtContext());
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy<cublasLtContext>(handle); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t stride) {
  return create(layout, MatrixLayout{type, static_cast<int64_t>(rows),
                                     static_cast<int64_t>(columns), stride});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<MatrixLayout>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  if (compute != CUBLAS_COMPUTE_32F || scale != CUDA_R_32F) return CUBLAS_STATUS_NOT_SUPPORTED;
  return create(operation, Operation());
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  Operation& operation = *reinterpret_cast<Operation*>(handle);
  if (attribute == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation.transposes_a, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation.epilogue, value, bytes);
  if (attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(operation.bias, value, bytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, cublasLtMatmulPreferenceOpaque_t());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<cublasLtMatmulPreferenceOpaque_t>(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(
    cublasLtMatmulPreference_t /*preference*/, cublasLtMatmulPreferenceAttributes_t /*attribute*/,
    const void* /*value*/, size_t /*bytes*/) {
  return CUBLAS_STATUS_SUCCESS;  // There is only one algorithm.
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t of_a,
    cublasLtMatrixLayout_t of_b, cublasLtMatrixLayout_t /*of_c*/, cublasLtMatrixLayout_t of_d,
    cublasLtMatmulPreference_t /*preference*/, int /*wanted*/,
    cublasLtMatmulHeuristicResult_t /*results*/[], int* found) {
  const MatrixLayout& a = layout_of(of_a);
  const MatrixLayout& b = layout_of(of_b);
  const MatrixLayout& d = layout_of(of_d);
  if (a.rows != b.rows || a.columns != d.rows || b.columns != d.columns)
    return CUBLAS_STATUS_INVALID_VALUE;
  ++observer.heuristics;
  *found = a.type == b.type && d.element_bytes() >= a.element_bytes() ? 1 : 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t of_a,
                              const void* b, cublasLtMatrixLayout_t of_b, const void* beta,
                              const void* c, cublasLtMatrixLayout_t of_c, void* d,
                              cublasLtMatrixLayout_t of_d,
                              const cublasLtMatmulAlgo_t* /*algorithm*/, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const Matmul matmul{*reinterpret_cast<const Operation*>(operation),
                      *static_cast<const float*>(alpha),
                      {layout_of(of_a), a},
                      {layout_of(of_b), b},
                      *static_cast<const float*>(beta),
                      {layout_of(of_c), c},
                      {layout_of(of_d), d}};
  if (matmul.operation.transposes_a != CUBLAS_OP_T) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0 ||
      !is_device_memory(workspace, workspace_bytes))
    report_fault("cuBLASLt: the workspace is misaligned, or not in the device's memory");
  if (matmul.d.overlaps(matmul.a) || matmul.d.overlaps(matmul.b) ||
      (c != d && matmul.d.overlaps(matmul.c)))
    report_fault("cuBLASLt: the result overlaps an operand");
  ++observer.kernels;
  return enqueue(stream, matmul) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                : CUBLAS_STATUS_EXECUTION_FAILED;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
