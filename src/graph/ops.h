// The operations that a back end implements. Every value is a matrix: one row for each token or
// pixel, channels last. backends/reference holds the plain definition of each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "base/pixels.h"
#include "graph/activation.h"
#include "graph/weight.h"

namespace percepta::graph {

struct Range {
  int64_t begin = 0;
  int64_t size = 0;

  int64_t end() const { return begin + size; }
};

/// An input: each piece normalised and cut into squares of `side`, row by row. A patch's values
/// run over y, x and channel. Pixels that fill no patch are dropped.
struct Patches {
  static constexpr std::string_view kName = "patches";
  std::vector<Size> pieces;
  int side = 0;
  Normalization normalization;
  int channels = kRgb;  ///< Another number needs pieces of floats.
};

/// An input: for each token id of each piece, that row of the table. The rows are read as they are
/// needed, so the table stays in its file.
struct Tokens {
  static constexpr std::string_view kName = "tokens";
  std::vector<int64_t> lengths;
  Weight table;
};

struct Constant {
  static constexpr std::string_view kName = "constant";
  Weight weight;
};

/// x · weightᵀ + bias. The bias is optional.
struct Affine {
  Weight weight;
  Weight bias;
  /// Its rounding would be amplified, so it is multiplied in f32 at every precision.
  bool is_sensitive = false;
  /// The layer would make much of int8's error, so there it is multiplied in `auto`'s precision.
  bool needs_16_bits = false;
};

/// A kernel that slides over maps. The maps follow one another in the rows, each in reading order,
/// and are zero outside.
struct ConvWindow {
  std::vector<Size> maps;
  Size kernel;
  int stride = 1;
  Point before;  ///< The padding at the left and the top.
  Point after;

  Size output_of(Size map) const {
    return {(before.x + map.width + after.x - kernel.width + stride) / stride,
            (before.y + map.height + after.y - kernel.height + stride) / stride};
  }
};

/// activation(main(x)) · factor(x) + residual. Inputs: x, and the residual if there is one.
/// Families ask for `main` alone; fusion fills in the rest.
struct Linear {
  static constexpr std::string_view kName = "linear";
  Affine main;
  Activation activation = Activation::kNone;
  Affine factor;
  /// Makes it a convolution: a row of x is then all that the window covers, by y, x and channel.
  std::shared_ptr<const ConvWindow> window;
};

/// A convolution of each channel by itself. The weight is [kernel cells, channels].
struct Depthwise {
  static constexpr std::string_view kName = "depthwise";
  std::shared_ptr<const ConvWindow> window;
  Affine affine;
};

/// Each row's angles, shared by the heads. Element i of a head is paired with element i + `pairs`.
struct Rotations {
  int64_t pairs = 0;
  std::vector<float> cosines;
  std::vector<float> sines;
};

struct Rope {
  static constexpr std::string_view kName = "rope";
  std::shared_ptr<const Rotations> rotations;
};

/// The query in row i sees only the keys in rows i − before to i + after.
struct Band {
  static constexpr int32_t kUnlimited = std::numeric_limits<int32_t>::max();
  int32_t before = kUnlimited;
  int32_t after = kUnlimited;

  static constexpr Band causal(int32_t earlier = kUnlimited) { return {earlier, 0}; }
  bool is_limited() const { return *this != Band{}; }
  /// Those of `keys` that any of `queries` sees. The size is not positive if there are none.
  Range visible(Range queries, Range keys) const {
    const int64_t begin = std::max(keys.begin, queries.begin - before);
    return {begin, std::min(keys.end(), queries.end() + after) - begin};
  }
  bool operator==(const Band&) const = default;
};

/// A run of queries and the run of keys that they see. Segments stand in for masks.
struct Segment {
  Range queries;
  Range keys;
  Band band;  ///< It must leave each query a key.
};
using Segments = std::shared_ptr<const std::vector<Segment>>;

/// softmax(scale · q · kᵀ) · v. The segments' queries follow one another and cover q.
/// Inputs: q, k and v. Where k and v have fewer heads, each serves a run of q's heads.
struct Attention {
  static constexpr std::string_view kName = "attention";
  int heads = 0;
  Segments segments;
  float scale = 1;
  /// Unless it is 0, a scaled score s becomes soft_cap · tanh(s / soft_cap).
  float soft_cap = 0;
  /// Of q and k. Set by fusion.
  std::shared_ptr<const Rotations> rotations;
  /// Adds relative positions, with two more inputs: q′, shaped like q, and a table. Each segment's
  /// queries are then its keys, and lie on this grid in reading order. The query at (x, y) and the
  /// key at (x′, y′) add q′ · (table[x − x′ + width − 1] + table[2 width − 1 + y − y′ + height −
  /// 1]) to their product. A grid of one line has no second term, and alone may be longer than
  /// its segments, or have bands. The table has q's heads, or one.
  std::optional<Size> grid;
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

/// A LayerNorm without gain whose statistics are running ones. Row t of a sequence loses the mean
/// of its rows 0 to t, and is divided by the root of the like mean of those differences squared.
struct CumulativeNorm {
  static constexpr std::string_view kName = "cumulative-norm";
  std::vector<Range> sequences;  ///< They follow one another and cover the rows.
  float epsilon = 0;
};

/// Over each row.
struct Softmax {
  static constexpr std::string_view kName = "softmax";
};

/// Chooses experts for each row of scores: those `chosen` whose score plus bias is highest, the
/// earlier among equals. They share 1 in proportion to their scores, and the others get 0.
struct Route {
  static constexpr std::string_view kName = "route";
  static constexpr float kLeastTotal = 1e-20F;  ///< Is added to the sum of the chosen scores.
  int chosen = 1;
  Weight bias;
};

/// Gated MLPs of one shape.
struct Experts {
  struct Expert {
    Affine gate, up, down;
  };
  std::vector<Expert> members;
  Activation activation = Activation::kSilu;
  /// A column of ones, as long as a result's row. `without_mixtures` spreads a share with it.
  Weight ones;
};

/// A mixture of experts: the sum of their results, each times its share. Inputs: x, and the shares,
/// of which at most `chosen` in a row are not 0.
struct Mixture {
  static constexpr std::string_view kName = "mixture";
  std::shared_ptr<const Experts> experts;
  int chosen = 1;
};

/// Each bound is one value.
struct Clamp {
  static constexpr std::string_view kName = "clamp";
  Weight low;
  Weight high;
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

using Op = std::variant<Patches, Tokens, Constant, Linear, Depthwise, Rope, Attention, Norm,
                        CumulativeNorm, Softmax, Route, Mixture, Clamp, Unary, Binary, Gather,
                        Blend, Join, Slice, Reshape>;

inline std::string_view name_of(const Op& op) {
  return std::visit([](const auto& alternative) { return alternative.kName; }, op);
}

}  // namespace percepta::graph
