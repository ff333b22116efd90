// Where ggml's tensors and their values are kept.
#pragma once

#include <ggml-cpp.h>

#include <atomic>
#include <functional>
#include <map>
#include <vector>

#include "graph/weight.h"

namespace percepta::backends::ggml {

using Tensor = ggml_tensor*;

/// Asks for the sums of a product or an attention in f32. Newer ggmls have one call for both and
/// lack the older two, and only a template can tell which are declared.
template <class Op>
void sum_in_f32(Op* op) {
  if constexpr (requires { ggml_prec_set_acc(op, GGML_PREC_F32); })
    ggml_prec_set_acc(op, GGML_PREC_F32);
  else if (op->op == GGML_OP_MUL_MAT)
    ggml_mul_mat_set_prec(op, GGML_PREC_F32);
  else
    ggml_flash_attn_ext_set_prec(op, GGML_PREC_F32);
}

/// Stands for a ggml context that never fills up, which would abort.
class Context {
 public:
  operator ggml_context*();  // NOLINT(google-explicit-constructor)

  /// At least the number of tensors in it.
  size_t capacity() const { return parts_.size() * kTensorsEach; }

 protected:
  static constexpr size_t kTensorsEach = 1024;

  std::vector<ggml_context_ptr> parts_;
};

/// Tensors whose values the host writes.
class Uploads : private Context {
 public:
  using Fill = std::function<void(Tensor)>;
  using Context::capacity;

  Tensor add(ggml_type type, int64_t columns, int64_t rows, Fill fill);
  Tensor add(std::vector<float> values, int64_t columns);
  Tensor add(std::vector<int32_t> indices);
  /// Gives them all memory on the device, and fills it.
  void finish(ggml_backend_t device);

 private:
  std::vector<std::pair<Tensor, Fill>> waiting_;
  std::vector<ggml_backend_buffer_ptr> buffers_;
};

/// The device's one copy of each weight, kept for as long as anybody can ask for it again. The
/// caller keeps threads apart.
class WeightStore {
 public:
  explicit WeightStore(int threads) : threads_(threads) {}

  /// Forgets the weights that no longer exist, and those of a load that failed.
  void begin();
  /// It has its values after `finish`.
  Tensor get(const graph::Weight& weight, ggml_type type);
  void finish(ggml_backend_t device);

  int64_t bytes() const { return bytes_; }
  size_t count() const { return 2 * copies_.size(); }

 private:
  struct Copy {
    Tensor tensor = nullptr;
    std::shared_ptr<Uploads> owner;
  };

  int threads_;
  std::map<std::weak_ptr<const graph::WeightSource>, std::map<ggml_type, Copy>, std::owner_less<>>
      copies_;
  std::shared_ptr<Uploads> unfinished_;
  std::atomic<int64_t> bytes_ = 0;
};

[[noreturn]] void fail_for_memory(ggml_backend_t device);

}  // namespace percepta::backends::ggml
