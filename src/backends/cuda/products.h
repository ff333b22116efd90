// Matrix products through cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <memory>

#include "backends/cuda/kernels.h"

namespace percepta::backends::cuda {

bool has_cublas();

/// For one GPU, which must be current.
std::shared_ptr<cublasLtContext> start_cublas();

/// y = activation(x · weightᵀ + bias) + residual, for one set of shapes. Rows start on 16 bytes.
class Product {
 public:
  static constexpr int64_t kWorkspaceBytes = 32 << 20;

  struct Form {
    Matrix x;  ///< Only the shape and the type count, as for y.
    Matrix y;
    Matrix weight;
    const void* bias = nullptr;  ///< In y's type.
    bool has_gelu_tanh = false;
  };

  Product(std::shared_ptr<cublasLtContext> cublas, const Form& form);

  /// `residual` is laid out as y, and may be y or null.
  void enqueue(const void* x, const void* residual, void* y, void* workspace,
               cudaStream_t stream) const;

 private:
  std::shared_ptr<cublasLtContext> cublas_;
  const void* weight_;
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> weight_layout_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> x_layout_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> y_layout_;
  cublasLtMatmulAlgo_t algorithm_{};
};

}  // namespace percepta::backends::cuda
