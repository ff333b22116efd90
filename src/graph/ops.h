// The operations that a back end implements. Every value is a matrix: one row for each token or
// pixel, channels last. backends/reference holds the plain definition of each.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <variant>
#include <vector>

#include "base/pixels.h"
#include "graph/weight.h"

namespace percepta::graph {

enum class Activation { kNone, kGelu, kGeluTanh, kQuickGelu, kSilu, kRelu, kTanh };

struct Range {
  int64_t begin = 0;
  int64_t size = 0;

  int64_t end() const { return begin + size; }
};

/// The input: each piece normalised and cut into squares of `side`, row by row. A patch's values
/// run over y, x and channel. Pixels that fill no patch are dropped.
struct Patches {
  static constexpr std::string_view kName = "patches";
  std::vector<Size> pieces;
  int side = 0;
  Normalization normalization;
};

struct Constant {
  static constexpr std::string_view kName = "constant";
  Weight weight;
};

/// x · weightᵀ + bias. The bias is optional.
struct Affine {
  Weight weight;
  Weight bias;
};

/// activation(main(x)) · factor(x) + residual. Inputs: x, and the residual if there is one.
/// Families ask for `main` alone; fusion fills in the rest.
struct Linear {
  static constexpr std::string_view kName = "linear";
  Affine main;
  Activation activation = Activation::kNone;
  Affine factor;
};

/// Each row's angles, shared by the heads. Element i of a head turns with element i + `pairs`.
struct Rotations {
  int64_t pairs = 0;
  std::vector<float> cosines;
  std::vector<float> sines;
};

struct Rope {
  static constexpr std::string_view kName = "rope";
  std::shared_ptr<const Rotations> rotations;
};

/// A run of queries and the run of keys that they see. Segments stand in for masks.
struct Segment {
  Range queries;
  Range keys;
};
using Segments = std::shared_ptr<const std::vector<Segment>>;

/// softmax(q · kᵀ / √head width) · v. The segments' queries follow one another and cover q.
struct Attention {
  static constexpr std::string_view kName = "attention";
  int heads = 0;
  Segments segments;
  /// Of q and k. Set by fusion.
  std::shared_ptr<const Rotations> rotations;
};

enum class NormKind { kLayer, kRms };

/// Over each row. Gain and bias are optional.
struct Norm {
  static constexpr std::string_view kName = "norm";
  NormKind kind = NormKind::kLayer;
  float epsilon = 0;
  Weight gain;
  Weight bias;
};

struct Unary {
  static constexpr std::string_view kName = "unary";
  Activation activation = Activation::kNone;
};

/// The second input has the first's shape, or is one row that serves all.
struct Binary {
  static constexpr std::string_view kName = "binary";
  enum class Kind { kAdd, kMultiply };
  Kind kind = Kind::kAdd;
};

/// Picks rows. They are numbered through all the inputs, as if those were stacked.
struct Gather {
  static constexpr std::string_view kName = "gather";
  std::vector<int32_t> rows;
};

/// Each row is a weighted sum of input rows: average pooling and the resizing of position tables.
struct Blend {
  static constexpr std::string_view kName = "blend";
  struct Tap {
    int32_t row;
    float weight;
  };
  std::vector<Tap> taps;
  /// Row r sums the taps from starts[r] up to starts[r + 1].
  std::vector<int64_t> starts{0};

  void end_row() { starts.push_back(std::ssize(taps)); }
};

/// Copies its inputs side by side.
struct Join {
  static constexpr std::string_view kName = "join";
};

/// Some of the input's columns. Costs nothing.
struct Slice {
  static constexpr std::string_view kName = "slice";
  int64_t first_column = 0;
};

/// The same values in rows of another length. Costs nothing.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
};

using Op = std::variant<Patches, Constant, Linear, Rope, Attention, Norm, Unary, Binary, Gather,
                        Blend, Join, Slice, Reshape>;

inline std::string_view name_of(const Op& op) {
  return std::visit([](const auto& alternative) { return alternative.kName; }, op);
}

}  // namespace percepta::graph
