// Runs one graph on the reference back end and on another, and compares the results.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>

#include "backends/cpu/cpu.h"
#include "backends/reference/reference.h"
#include "nn/grids.h"

namespace percepta::testing {

using backends::Precision;
using graph::Graph;
using graph::Value;
using graph::Weight;

/// Gives the same values whenever it is made anew.
class Maker {
 public:
  Graph graph;

  Weight weight(int64_t rows, int64_t columns, float scale = 1) {
    std::vector<float> values(rows * columns);
    std::normal_distribution<float> normal(0, scale);
    for (float& value : values) value = normal(random_);
    return graph::make_weight(
        {rows, columns, [values, columns](int64_t first, int64_t count, float* out) {
           std::copy_n(&values[first * columns], count * columns, out);
         }});
  }
  Value matrix(int64_t rows, int64_t columns, float scale = 1) {
    return graph.constant(weight(rows, columns, scale));
  }
  graph::Affine affine(int64_t outputs, int64_t inputs) {
    return {weight(outputs, inputs, 1 / std::sqrt(static_cast<float>(inputs))), weight(1, outputs)};
  }
  std::shared_ptr<const graph::Rotations> rotations(int64_t rows, int64_t pairs) {
    graph::Rotations table{pairs};
    for (const float angle : weight(rows, pairs, 3)->values()) {
      table.cosines.push_back(std::cos(angle));
      table.sines.push_back(std::sin(angle));
    }
    return std::make_shared<graph::Rotations>(std::move(table));
  }

 private:
  std::mt19937 random_{7};
};

using Build = std::function<Value(Maker&)>;

inline std::vector<float> result_on(backends::Backend& backend, const Build& build,
                                    std::span<const PieceData> pieces = {}) {
  Maker maker;
  const Value result = build(maker);
  std::vector<float> values(result.rows() * result.columns());
  const auto program = backend.compile(std::move(maker.graph).finish(result));
  program->run(
      pieces, [&](const float* rows) { std::copy_n(rows, values.size(), values.begin()); },
      [](const graph::Node&) {});
  return values;
}

inline double relative_error(const std::vector<float>& values, const std::vector<float>& wanted) {
  double difference = 0;
  double length = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    difference += std::pow(static_cast<double>(values[i]) - wanted[i], 2);
    length += std::pow(wanted[i], 2);
  }
  return std::sqrt(difference / length);
}

class Ops : public ::testing::TestWithParam<Precision> {
 protected:
  static std::unique_ptr<backends::Backend> backend(int threads = 3) {
    return backends::cpu::make_backend(GetParam(), threads);
  }

  /// `conditioning` is how much this graph magnifies the rounding of its operands.
  static void expect_as_defined(const Build& build, std::span<const PieceData> pieces = {},
                                double conditioning = 1) {
    constexpr std::array kTolerances{2e-6, 6e-3, 2e-2};
    const std::vector<float> wanted =
        result_on(*backends::reference::make_backend(), build, pieces);
    EXPECT_LE(relative_error(result_on(*backend(), build, pieces), wanted),
              conditioning * kTolerances[static_cast<int>(GetParam())]);
  }
};

}  // namespace percepta::testing
