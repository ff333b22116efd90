// Reads ggml's tensors, and sees them as the kernels' matrices.
#pragma once

#include <algorithm>
#include <bit>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "backends/cpu/matrix.h"
#include "ggml_device/abi.h"

namespace percepta::ggml_device {

namespace cpu = backends::cpu;

/// The name of the op or, for an activation or a gate, of its kind.
std::string_view op_of(const Tensor& tensor);
inline std::string_view name_of(const Tensor& tensor) { return tensor.name.data(); }
inline float float_parameter(const Tensor& tensor, int index) {
  return std::bit_cast<float>(tensor.parameters[index]);
}

/// The tensor whose memory this one lies in.
inline const Tensor& root_of(const Tensor& tensor) {
  return *(tensor.viewed != nullptr ? tensor.viewed : &tensor);
}
bool is_weight(const Tensor& tensor);
/// Whether the node has any value to compute. Views and unselected branches have none.
bool computes(const Tensor& node);

/// Whether the node has no more than `sources` sources, and sets only these parameters. A later
/// ggml may give a meaning to others, and such a node is left to it.
bool uses_only(const Tensor& node, int sources, std::initializer_list<int> parameters = {});

/// Values along four axes, of which the first is the innermost.
struct Strided {
  std::byte* data = nullptr;
  int32_t type = kTypeF32;
  std::array<int64_t, 4> shape{};
  std::array<int64_t, 4> strides{};  ///< In bytes.

  Strided() = default;
  Strided(const Tensor& tensor)  // NOLINT(google-explicit-constructor)
      : data(tensor.data), type(tensor.type), shape(tensor.shape), strides(tensor.strides) {}

  Strided with_swapped(int axis, int other) const;
  /// Whether it has f32, f16 or bf16.
  bool has_floats() const;
  /// The number of rows, if the first `column_axes` axes make up a row.
  int64_t rows(int column_axes = 1) const;
  int64_t columns(int column_axes = 1) const;
  /// Returns nothing unless the values are f32, each row is dense, and the rows are evenly spaced.
  std::optional<cpu::Matrix> as_matrix(int column_axes = 1) const;
};

/// Copies floats of any type and layout into the rows of `to`.
void copy_to_matrix(const Strided& from, int column_axes, const cpu::Matrix& to, int threads);

bool overlap(const cpu::Matrix& a, const cpu::Matrix& b);
/// Whether a kernel that goes value by value may write `output` while it reads `input`.
inline bool may_overwrite(const cpu::Matrix& input, const cpu::Matrix& output) {
  return !overlap(input, output) || (input.first.data == output.first.data &&
                                     input.stride == output.stride && input.rows == output.rows);
}

}  // namespace percepta::ggml_device
