#include "backends/ggml/tensors.h"

#include "base/error.h"
#include "graph/tables.h"

namespace percepta::backends::ggml {
namespace {

template <class T>
Uploads::Fill copying(std::vector<T> values) {
  return [values = std::move(values)](Tensor tensor) {
    ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
  };
}

void upload(const graph::WeightSource& weight, Tensor tensor, int threads) {
  std::vector<std::byte> stored(ggml_nbytes(tensor));
  read_rows(weight, tensor->type == GGML_TYPE_F32 ? graph::Type::kF32 : graph::Type::kBf16,
            stored.data(), weight.columns, threads);
  ggml_backend_tensor_set(tensor, stored.data(), 0, stored.size());
}

}  // namespace

Context::operator ggml_context*() {
  // A call that was handed the context may first have its other arguments make tensors.
  constexpr size_t kSpare = 64;
  const size_t each = ggml_tensor_overhead();
  if (parts_.empty() || ggml_used_mem(parts_.back().get()) > (kTensorsEach - kSpare) * each)
    parts_.emplace_back(ggml_init({.mem_size = kTensorsEach * each, .no_alloc = true}));
  return parts_.back().get();
}

Tensor Uploads::add(ggml_type type, int64_t columns, int64_t rows, Fill fill) {
  return waiting_.emplace_back(ggml_new_tensor_2d(*this, type, columns, rows), std::move(fill))
      .first;
}

Tensor Uploads::add(std::vector<float> values, int64_t columns) {
  const int64_t rows = std::ssize(values) / columns;
  return add(GGML_TYPE_F32, columns, rows, copying(std::move(values)));
}

Tensor Uploads::add(std::vector<int32_t> indices) {
  const int64_t count = std::ssize(indices);
  return add(GGML_TYPE_I32, count, 1, copying(std::move(indices)));
}

void Uploads::finish(ggml_backend_t device) {
  for (const ggml_context_ptr& part : parts_) {
    if (!buffers_.emplace_back(ggml_backend_alloc_ctx_tensors(part.get(), device)))
      fail_for_memory(device);
    // The scheduler then runs each op where its weights are.
    ggml_backend_buffer_set_usage(buffers_.back().get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  }
  for (const auto& [tensor, fill] : std::exchange(waiting_, {})) fill(tensor);
}

void WeightStore::begin() {
  for (auto& [weight, by_type] : copies_) {
    std::erase_if(by_type, [&, is_gone = weight.expired()](const auto& entry) {
      if (!is_gone && entry.second.owner != unfinished_) return false;
      bytes_ -= static_cast<int64_t>(ggml_nbytes(entry.second.tensor));
      return true;
    });
  }
  std::erase_if(copies_, [](const auto& entry) { return entry.second.empty(); });
  unfinished_ = std::make_shared<Uploads>();
}

Tensor WeightStore::get(const graph::Weight& weight, ggml_type type) {
  std::map<ggml_type, Copy>& by_type = copies_[weight];
  if (!by_type.contains(type)) {
    Tensor tensor = unfinished_->add(type, weight->columns, weight->rows,
                                     [weight, this](Tensor to) { upload(*weight, to, threads_); });
    by_type.emplace(type, Copy{tensor, unfinished_});
    bytes_ += static_cast<int64_t>(ggml_nbytes(tensor));
  }
  return by_type.at(type).tensor;
}

void WeightStore::finish(ggml_backend_t device) {
  unfinished_->finish(device);
  unfinished_.reset();
}

void fail_for_memory(ggml_backend_t device) {
  fail(Fault::kMemory,
       "{} is out of memory; free some, lower the token limit or use the cpu device",
       ggml_backend_name(device));
}

}  // namespace percepta::backends::ggml
