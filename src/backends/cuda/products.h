// Products of bf16 matrices through cuBLASLt.
#pragma once

#include <cublasLt.h>

#include <array>
#include <memory>
#include <mutex>
#include <string>

#include "backends/cuda/kernels.h"
#include "base/lru_cache.h"

namespace percepta::backends::cuda {

/// Says that cuBLASLt is missing and how to install it, or is empty if it can be opened.
std::string why_no_cublas();

/// y = activation(x · weightᵀ + bias) + residual, for one set of shapes. Rows start on 16 bytes.
class Product {
 public:
  static constexpr int64_t kWorkspaceBytes = 32 << 20;

  /// Of the matrices, only the shapes and types count.
  struct Form {
    Matrix x;
    Matrix y;
    Matrix weight;
    Activation activation = Activation::kNone;  ///< Or the tanh GELU.
  };

  struct Operands {
    const void* x = nullptr;
    const void* weight = nullptr;
    const void* bias = nullptr;      ///< In y's type.
    const void* residual = nullptr;  ///< It is laid out as y, and may be y or null.
    void* y = nullptr;
  };

  /// `bias`, which may be null, stands for those of the later calls.
  Product(cublasLtHandle_t cublas, const Form& form, const void* bias);

  void enqueue(const Operands& operands, void* workspace, cudaStream_t stream) const;

 private:
  cublasLtHandle_t cublas_;
  mutable std::mutex using_operation_;  ///< It holds the address of the bias.
  std::shared_ptr<cublasLtMatmulDescOpaque_t> operation_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> weight_layout_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> x_layout_;
  std::shared_ptr<cublasLtMatrixLayoutOpaque_t> y_layout_;
  cublasLtMatmulAlgo_t algorithm_{};
};

/// cuBLASLt on one GPU, which must be current. Choosing an algorithm is slow, so all the layers and
/// programs with the same form share one product. It must outlive them. Safe from several threads.
class Products {
 public:
  Products();

  std::shared_ptr<const Product> of(const Product::Form& form, const void* bias = nullptr) const;

 private:
  static constexpr int64_t kMostKept = 4096;

  std::shared_ptr<cublasLtContext> cublas_;
  mutable LruCache<std::array<int64_t, 8>, Product> kept_{kMostKept};
};

}  // namespace percepta::backends::cuda
