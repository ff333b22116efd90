// cuBLASLt's matrices run down their columns, so it computes yᵀ = weight · xᵀ.
#include "backends/cuda/products.h"

#include <dlfcn.h>

#include "base/error.h"

namespace percepta::backends::cuda {
namespace {

/// Null if it is missing.
void* library() {
  static void* const kLibrary = [] {
    void* const found = ::dlopen(PERCEPTA_CUBLAS_FILE, RTLD_NOW);
    return found != nullptr ? found
                            : ::dlopen(PERCEPTA_CUDA_LIBRARIES "/" PERCEPTA_CUBLAS_FILE, RTLD_NOW);
  }();
  return kLibrary;
}

#define PERCEPTA_CUBLAS(name)                                                              \
  [] {                                                                                     \
    static const auto kFunction =                                                          \
        reinterpret_cast<decltype(&cublasLt##name)>(::dlsym(library(), "cublasLt" #name)); \
    return kFunction;                                                                      \
  }()

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail(status == CUBLAS_STATUS_ALLOC_FAILED ? Fault::kMemory : Fault::kInternal,
       "cuBLASLt failed: {}; use the cpu device", PERCEPTA_CUBLAS(GetStatusString)(status));
}

template <class Object, class Create, class... Arguments>
std::shared_ptr<Object> made(Create create, cublasStatus_t (*destroy)(Object*),
                             Arguments... arguments) {
  Object* object = nullptr;
  check_cublas(create(&object, arguments...));
  return {object, destroy};
}

template <class Value>
void set(cublasLtMatmulDescOpaque_t& operation, cublasLtMatmulDescAttributes_t attribute,
         Value value) {
  check_cublas(PERCEPTA_CUBLAS(MatmulDescSetAttribute)(
      &operation, attribute, static_cast<const void*>(&value), sizeof value));
}

auto layout_of(const Matrix& matrix) {
  return made(PERCEPTA_CUBLAS(MatrixLayoutCreate), PERCEPTA_CUBLAS(MatrixLayoutDestroy),
              matrix.is_bf16 ? CUDA_R_16BF : CUDA_R_32F, matrix.columns, matrix.rows,
              matrix.stride);
}

}  // namespace

std::string why_no_cublas() {
  if (library() != nullptr) return "";
  return PERCEPTA_CUBLAS_FILE " is missing; install cuBLAS, or percepta[cuda] for the wheel";
}

Product::Product(cublasLtHandle_t cublas, const Form& form, const void* bias)
    : cublas_(cublas),
      operation_(made(PERCEPTA_CUBLAS(MatmulDescCreate), PERCEPTA_CUBLAS(MatmulDescDestroy),
                      CUBLAS_COMPUTE_32F, CUDA_R_32F)),
      weight_layout_(layout_of(form.weight)),
      x_layout_(layout_of(form.x)),
      y_layout_(layout_of(form.y)) {
  set(*operation_, CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  const bool has_bias = bias != nullptr;
  if (has_bias) set(*operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  set(*operation_, CUBLASLT_MATMUL_DESC_EPILOGUE,
      form.activation == Activation::kGeluTanh
          ? (has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU)
          : (has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT));

  const auto preferences =
      made(PERCEPTA_CUBLAS(MatmulPreferenceCreate), PERCEPTA_CUBLAS(MatmulPreferenceDestroy));
  const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check_cublas(PERCEPTA_CUBLAS(MatmulPreferenceSetAttribute)(preferences.get(), attribute, &value,
                                                               sizeof value));
  };
  wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kWorkspaceBytes});
  // Split sums would give a row other bits when its batch has another size.
  wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_NONE});
  for (const auto alignment :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    wish(alignment, uint32_t{16});
  }
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check_cublas(PERCEPTA_CUBLAS(MatmulAlgoGetHeuristic)(
      cublas_, operation_.get(), weight_layout_.get(), x_layout_.get(), y_layout_.get(),
      y_layout_.get(), preferences.get(), 1, &best, &found));
  if (found == 0) check_cublas(CUBLAS_STATUS_NOT_SUPPORTED);
  algorithm_ = best.algo;
}

void Product::enqueue(const Operands& operands, void* workspace, cudaStream_t stream) const {
  const auto [x, weight, bias, residual, y] = operands;
  const float one = 1;
  const float of_residual = residual != nullptr ? 1 : 0;
  const std::scoped_lock lock(using_operation_);
  if (bias != nullptr) set(*operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  check_cublas(PERCEPTA_CUBLAS(Matmul)(
      cublas_, operation_.get(), &one, weight, weight_layout_.get(), x, x_layout_.get(),
      &of_residual, residual != nullptr ? residual : y, y_layout_.get(), y, y_layout_.get(),
      &algorithm_, workspace, kWorkspaceBytes, stream));
}

Products::Products() {
  if (const std::string trouble = why_no_cublas(); !trouble.empty())
    fail(Fault::kArgument, "{}", trouble);
  cublas_ = made(PERCEPTA_CUBLAS(Create), PERCEPTA_CUBLAS(Destroy));
}

std::shared_ptr<const Product> Products::of(const Product::Form& form, const void* bias) const {
  const auto& [x, y, weight, activation] = form;  // The weight's shape follows from the others'.
  const std::array<int64_t, 8> key{x.rows,
                                   x.columns,
                                   x.stride,
                                   y.columns,
                                   y.stride,
                                   x.value_bytes() + 8 * y.value_bytes(),
                                   bias != nullptr ? 1 : 0,
                                   static_cast<int>(activation)};
  if (std::shared_ptr<const Product> product = kept_.find(key)) return product;
  return kept_.keep(key, std::make_shared<const Product>(cublas_.get(), form, bias), 1);
}

}  // namespace percepta::backends::cuda
