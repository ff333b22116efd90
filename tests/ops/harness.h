// Runs one graph on the reference back end and on another, and compares the results.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "absent_device.h"
#include "backends/reference/reference.h"
#include "nn/grids.h"
#include "runtime/device.h"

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
      pieces,
      [&](const float* rows) {
        backend.deliver(std::array{backends::Transfer{rows, values.data(), std::ssize(values)}}, 2);
      },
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

/// Among a million normal errors the largest is about five times the typical one, and the errors
/// of products have longer tails. A value that is wholly wrong is far beyond, in any precision.
inline constexpr double kWorstOverTypical = 8;

/// The largest error of any one value. It is relative to that value or, if that is more, to the
/// root mean square of its row or of the whole.
inline double worst_element_error(const std::vector<float>& values,
                                  const std::vector<float>& wanted, int64_t columns) {
  const auto root_mean_square = [](std::span<const float> part) {
    double sum = 0;
    for (const double value : part) sum += value * value;
    return std::sqrt(sum / static_cast<double>(part.size()));
  };
  const double of_whole = root_mean_square(wanted);
  double worst = 0;
  for (int64_t first = 0; first < std::ssize(wanted); first += columns) {
    const double typical =
        std::max(of_whole, root_mean_square(std::span(wanted).subspan(first, columns)));
    for (int64_t i = first; i < first + columns; ++i) {
      const double error = std::abs(static_cast<double>(values[i]) - wanted[i]) /
                           std::max<double>(typical, std::abs(wanted[i]));
      if (std::isnan(error)) return error;
      worst = std::max(worst, error);
    }
  }
  return worst;
}

#ifdef PERCEPTA_GGML_DEVICE
std::unique_ptr<backends::Backend> open_ggml_device(Precision precision);
#endif

class Ops : public ::testing::TestWithParam<Precision> {
 protected:
  /// The variable PERCEPTA_TEST_DEVICE names it.
  static std::string device() {
    const char* name = std::getenv("PERCEPTA_TEST_DEVICE");
    return name != nullptr ? name : "cpu";
  }

  static std::unique_ptr<backends::Backend> backend() {
#ifdef PERCEPTA_GGML_DEVICE
    if (device() == "ggml-device-cpu") return open_ggml_device(GetParam());
#endif
    return runtime::open_device(device(), {GetParam(), 3}).backend;
  }

  /// ggml's GPUs round the operands of even an f32 product, to f16.
  static bool has_true_f32() { return device().ends_with("cpu") || device().starts_with("cuda"); }

  static double tolerance(Precision precision) {
    const std::map<Precision, double> tolerances{{Precision::kF32, 2e-6},
                                                 {Precision::kBf16, 6e-3},
                                                 {Precision::kInt8, 2e-2},
                                                 {Precision::kInt16, 6e-4}};
    return std::max(tolerances.at(precision), has_true_f32() ? 0 : tolerances.at(Precision::kBf16));
  }

  void SetUp() override {
    if (device() != "cpu" && device() != "ggml-device-cpu" &&
        !backends::suits({GetParam()}, backends::kFloatPrecisions))
      GTEST_SKIP() << "only the CPU has this precision";
    try {
      backend();
    } catch (const Failure& failure) {
      if (!std::string_view(failure.what()).starts_with("there is no device")) throw;
      report_absent(device(), failure.what());
    }
  }

  /// `conditioning` is how much this graph magnifies the rounding of its operands.
  static void expect_as_defined(const Build& build, std::span<const PieceData> pieces = {},
                                double conditioning = 1) {
    const std::vector<float> wanted =
        result_on(*backends::reference::make_backend(), build, pieces);
    const std::vector<float> values = result_on(*backend(), build, pieces);
    const double allowed = conditioning * tolerance(GetParam());
    EXPECT_LE(relative_error(values, wanted), allowed);
    Maker maker;
    EXPECT_LE(worst_element_error(values, wanted, build(maker).columns()),
              kWorstOverTypical * allowed);
  }
};

}  // namespace percepta::testing
