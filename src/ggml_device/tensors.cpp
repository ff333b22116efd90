#include "ggml_device/tensors.h"

#include <numeric>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "base/parallel.h"
#include "formats/encoding.h"
#include "ggml_device/host.h"

namespace percepta::ggml_device {

std::string_view op_of(const Tensor& tensor) { return ggml().op_desc(&tensor); }

bool is_weight(const Tensor& tensor) {
  HostBuffer* const buffer = root_of(tensor).buffer;
  return buffer != nullptr && ggml().backend_buffer_get_usage(buffer) == kHoldsWeights;
}

bool computes(const Tensor& node) {
  constexpr std::array kViews{"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"};
  return (node.flags & kComputeFlag) != 0 && std::ranges::count(node.shape, 0) == 0 &&
         std::count(kViews.begin(), kViews.end(), op_of(node)) == 0;
}

bool uses_only(const Tensor& node, int sources, std::initializer_list<int> parameters) {
  for (int index = 0; index < std::ssize(node.parameters); ++index) {
    if (node.parameters[index] != 0 && std::ranges::count(parameters, index) == 0) return false;
  }
  return std::all_of(node.sources.begin() + sources, node.sources.end(), std::logical_not());
}

Strided Strided::with_swapped(int axis, int other) const {
  Strided swapped = *this;
  std::swap(swapped.shape[axis], swapped.shape[other]);
  std::swap(swapped.strides[axis], swapped.strides[other]);
  return swapped;
}

bool Strided::has_floats() const {
  const formats::Encoding* const encoding = formats::encoding_of_gguf_type(type);
  return encoding != nullptr && encoding->block_values == 1;
}

int64_t Strided::rows(int column_axes) const {
  return std::reduce(shape.begin() + column_axes, shape.end(), int64_t{1}, std::multiplies());
}

int64_t Strided::columns(int column_axes) const {
  return std::reduce(shape.begin(), shape.begin() + column_axes, int64_t{1}, std::multiplies());
}

std::optional<cpu::Matrix> Strided::as_matrix(int column_axes) const {
  constexpr int64_t kBytes = sizeof(float);
  if (type != kTypeF32) return std::nullopt;
  std::optional<int64_t> row_stride;
  int64_t expected = kBytes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    if (axis >= column_axes && !row_stride) row_stride = expected = strides[axis];
    if (strides[axis] != expected) return std::nullopt;
    expected *= shape[axis];
  }
  const int64_t stride = row_stride.value_or(columns(column_axes) * kBytes);
  if (stride % kBytes != 0) return std::nullopt;
  return cpu::Matrix{
      {data, cpu::Type::kF32}, rows(column_axes), columns(column_axes), stride / kBytes};
}

void copy_to_matrix(const Strided& from, int column_axes, const cpu::Matrix& to, int threads) {
  const formats::Encoding& encoding = *formats::encoding_of_gguf_type(from.type);
  const auto copy = cpu::row_kernels().copy;
  const int64_t length = from.shape[0];
  const int64_t lines_a_row = from.columns(column_axes) / length;
  const int64_t lines = from.rows();
  const int64_t lines_a_task = ceil_div<int64_t>(1 << 15, length);
  const bool is_dense = from.strides[0] == encoding.block_bytes;
  parallel_for(threads, ceil_div(lines, lines_a_task), [&](int64_t task, int /*worker*/) {
    std::vector<float> widened(is_dense && from.type == kTypeF32 ? 0 : length);
    const int64_t end = std::min(lines, (task + 1) * lines_a_task);
    for (int64_t line = task * lines_a_task; line < end; ++line) {
      const int64_t plane = line / from.shape[1];
      const std::byte* const source = from.data + line % from.shape[1] * from.strides[1] +
                                      plane % from.shape[2] * from.strides[2] +
                                      plane / from.shape[2] * from.strides[3];
      if (!is_dense) {
        for (int64_t i = 0; i < length; ++i)
          encoding.decode(source + i * from.strides[0], 1, &widened[i]);
      } else if (!widened.empty()) {
        encoding.decode(source, length, widened.data());
      }
      copy(widened.empty() ? reinterpret_cast<const float*>(source) : widened.data(),
           to.row(line / lines_a_row) + line % lines_a_row * length, length);
    }
  });
}

bool overlap(const cpu::Matrix& a, const cpu::Matrix& b) {
  const auto end_of = [](const cpu::Matrix& m) { return (m.row(m.rows - 1) + m.columns).data; };
  return std::less()(a.first.data, end_of(b)) && std::less()(b.first.data, end_of(a));
}

}  // namespace percepta::ggml_device
