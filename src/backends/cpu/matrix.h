#pragma once

#include <cstddef>

#include "graph/arena.h"

namespace percepta::backends::cpu {

using graph::Type;

/// Borrowed values of either type.
struct Row {
  std::byte* data = nullptr;
  Type type = Type::kF32;

  Row() = default;
  Row(std::byte* bytes, Type of_type) : data(bytes), type(of_type) {}
  Row(const float* values)  // NOLINT(google-explicit-constructor)
      : data(reinterpret_cast<std::byte*>(const_cast<float*>(values))) {}

  Row operator+(int64_t values) const { return {data + values * bytes_of(type), type}; }
  float* floats() const { return reinterpret_cast<float*>(data); }
};

/// Borrowed rows.
struct Matrix {
  Row first;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 0;  ///< Values from one row to the next.

  Row row(int64_t index) const { return first + index * stride; }
  Matrix part(graph::Range of_rows, graph::Range of_columns) const {
    return {row(of_rows.begin) + of_columns.begin, of_rows.size, of_columns.size, stride};
  }
  Matrix part(graph::Range of_rows) const { return part(of_rows, {0, columns}); }
};

}  // namespace percepta::backends::cpu
