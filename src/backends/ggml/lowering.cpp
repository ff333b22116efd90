// Only ggml's plainest ops are used, which every one of its devices has.
#include "backends/ggml/lowering.h"

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "graph/tables.h"

namespace percepta::backends::ggml {
namespace {

using namespace graph;  // NOLINT(google-build-using-namespace)

class Lowerer {
 public:
  explicit Lowerer(const Builder& build) : build_(build), context_(build.context) {}

  Tensor lower(const Node& node, const std::vector<Tensor>& earlier) {
    node_ = &node;
    inputs_.clear();
    for (const int input : node.inputs) inputs_.push_back(earlier[input]);
    return std::visit(*this, node.op);
  }

  Tensor operator()(const Patches& /*op*/) const { return written_by_host(); }
  Tensor operator()(const Tokens& /*op*/) const { return written_by_host(); }

  Tensor operator()(const Constant& op) const { return build_.floats(op.weight); }

  Tensor operator()(const Linear& op) const {
    Tensor weight =
        build_.weights.get(op.main.weight, op.main.is_sensitive ? GGML_TYPE_F32 : build_.products);
    const auto multiply = [&](Tensor rows) {
      return plus(build_.product(weight, rows), op.main.bias);
    };
    if (!op.window) return multiply(x());
    return over_window(*op.window, [&](Tensor covered) {
      return multiply(ggml_reshape_2d(context_, covered, weight->ne[0], covered->ne[2]));
    });
  }

  Tensor operator()(const Depthwise& op) const {
    return over_window(*op.window, [&](Tensor covered) {
      return plus(weighted_sums(covered, build_.floats(op.affine.weight)), op.affine.bias);
    });
  }

  Tensor operator()(const Rope& op) {
    const Rotations& rotations = *op.rotations;
    const int64_t pairs = rotations.pairs;
    auto& [cosines, sines] = rotations_[&rotations];
    if (cosines == nullptr) {
      const auto table = [&](const std::vector<float>& values) {
        return ggml_reshape_3d(context_, build_.tables.add(values, pairs), pairs, 1, node_->rows);
      };
      cosines = table(rotations.cosines);
      sines = table(rotations.sines);
    }
    const auto half = [&](int64_t offset) {
      return ggml_cont(context_, build_.view(inputs_[0], offset,
                                             {pairs, node_->columns / (2 * pairs), node_->rows, 1},
                                             {2 * pairs, row_stride(inputs_[0]), 0}));
    };
    Tensor a = half(0);
    Tensor b = half(pairs);
    Tensor first = ggml_sub(context_, ggml_mul(context_, a, cosines), ggml_mul(context_, b, sines));
    Tensor second =
        ggml_add(context_, ggml_mul(context_, b, cosines), ggml_mul(context_, a, sines));
    return shaped(ggml_concat(context_, first, second, 0));
  }

  Tensor operator()(const Attention& op) const { return attend(build_, op, inputs_); }

  Tensor operator()(const Norm& op) const {
    Tensor y = op.kind == NormKind::kRms ? rms_norm(x(), op.epsilon)
                                         : ggml_norm(context_, x(), op.epsilon);
    return plus(op.gain != nullptr ? ggml_mul(context_, y, build_.floats(op.gain)) : y, op.bias);
  }

  Tensor operator()(const CumulativeNorm& op) const {
    Tensor in = x();
    Tensor centred = ggml_sub(context_, in, running_means(in, op));
    Tensor variances = running_means(ggml_sqr(context_, centred), op);
    return ggml_div(context_, centred,
                    ggml_sqrt(context_, ggml_scale_bias(context_, variances, 1, op.epsilon)));
  }

  Tensor operator()(const Softmax& /*op*/) const { return ggml_soft_max(context_, x()); }

  /// Counts the rivals that beat each expert, in a square for each row.
  Tensor operator()(const Route& op) const {
    const int64_t count = node_->columns;
    const int64_t rows = node_->rows;
    std::vector<float> earlier(count * count);
    for (int64_t expert = 0; expert < count; ++expert)
      std::fill_n(&earlier[expert * count], expert, 1.0F);
    // ggml's step of exactly 0 is 0 on the CPU, but 1 on Vulkan.
    const auto is_positive = [&](Tensor values) {
      return ggml_step(context_,
                       ggml_scale_bias(context_, values, 1, -std::numeric_limits<float>::min()));
    };
    Tensor keys = ggml_add(context_, x(), build_.floats(op.bias));
    Tensor rivals = ggml_repeat_4d(context_, ggml_reshape_3d(context_, keys, count, 1, rows), count,
                                   count, rows, 1);
    Tensor leads = ggml_sub(context_, rivals, ggml_reshape_3d(context_, keys, 1, count, rows));
    Tensor ties = ggml_scale_bias(context_, is_positive(ggml_abs(context_, leads)), -1, 1);
    Tensor wins = ggml_add(context_, is_positive(leads),
                           ggml_mul(context_, ties, build_.tables.add(earlier, count)));
    Tensor room = ggml_scale_bias(context_, shaped(ggml_sum_rows(context_, wins)), -1,
                                  static_cast<float>(op.chosen));
    Tensor kept = ggml_mul(context_, x(), is_positive(room));
    return ggml_div(
        context_, kept,
        ggml_scale_bias(context_, ggml_sum_rows(context_, kept), 1, Route::kLeastTotal));
  }

  Tensor operator()(const Mixture& /*op*/) const {
    fail(Fault::kInternal, "a mixture has reached the ggml back end whole");
  }

  /// ggml's own works in place, and turns NaN into a bound. Adding 0 x brings that back.
  Tensor operator()(const Clamp& op) const {
    Tensor clamped = ggml_clamp(context_, ggml_cont(context_, inputs_[0]), op.low->values()[0],
                                op.high->values()[0]);
    return ggml_add(context_, clamped, ggml_scale(context_, x(), 0));
  }

  Tensor operator()(const Unary& op) const {
    // On the CPU, ggml looks its own two approximate GELUs up in tables of f16.
    constexpr float kQuick = 1.702F;
    const float twice_root = 2 * std::sqrt(2 / std::numbers::pi_v<float>);
    Tensor in = x();
    switch (op.activation) {
      case Activation::kNone:
        break;
      case Activation::kGelu:
        return ggml_gelu_erf(context_, in);
      case Activation::kGeluTanh: {
        Tensor slope =
            ggml_scale_bias(context_, ggml_sqr(context_, in), 0.044715F * twice_root, twice_root);
        return ggml_div(context_, ggml_silu(context_, ggml_mul(context_, in, slope)), slope);
      }
      case Activation::kQuickGelu:
        return ggml_scale(context_, ggml_silu(context_, ggml_scale(context_, in, kQuick)),
                          1 / kQuick);
      case Activation::kSilu:
        return ggml_silu(context_, in);
      case Activation::kRelu:
        return relu(in);
      case Activation::kReluSquared:
        return ggml_mul(context_, ggml_relu(context_, in), in);
      case Activation::kTanh:
        return ggml_tanh(context_, in);
      case Activation::kSigmoid:
        return ggml_sigmoid(context_, in);
      case Activation::kHardSigmoid:
        return ggml_hardsigmoid(context_, in);
      case Activation::kHardSwish:
        return ggml_hardswish(context_, in);
    }
    return in;
  }

  Tensor operator()(const Binary& op) const {
    return (op.kind == Binary::Kind::kAdd ? ggml_add : ggml_mul)(context_, x(),
                                                                 build_.dense(inputs_[1]));
  }

  Tensor operator()(const Gather& op) const {
    return ggml_get_rows(context_, build_.dense(build_.concatenated(inputs_, 1)),
                         build_.tables.add(op.rows));
  }

  Tensor operator()(const Blend& op) const {
    int64_t taps = 1;
    for (int64_t r = 0; r < node_->rows; ++r)
      taps = std::max(taps, op.starts[r + 1] - op.starts[r]);
    Tensor source = with_zero_row();
    return build_.in_parts(node_->rows, taps * node_->columns, [&](Range rows) {
      std::vector<int32_t> indices(rows.size * taps, zero_row());
      std::vector<float> weights(indices.size());
      for (int64_t r = 0; r < rows.size; ++r) {
        int64_t place = r * taps;
        for (int64_t t = op.starts[rows.begin + r]; t < op.starts[rows.begin + r + 1];
             ++t, ++place) {
          indices[place] = op.taps[t].row;
          weights[place] = op.taps[t].weight;
        }
      }
      Tensor factors =
          ggml_reshape_3d(context_, build_.tables.add(std::move(weights), 1), 1, taps, rows.size);
      return weighted_sums(grouped(source, std::move(indices), taps), factors);
    });
  }

  Tensor operator()(const Join& /*op*/) const {
    return inputs_.size() == 1 ? ggml_cont(context_, inputs_[0]) : build_.concatenated(inputs_, 0);
  }

  Tensor operator()(const Slice& op) const {
    return ggml_view_2d(context_, inputs_[0], node_->columns, node_->rows, inputs_[0]->nb[1],
                        op.first_column * sizeof(float));
  }

  Tensor operator()(const Reshape& /*op*/) const { return shaped(x()); }

 private:
  Tensor written_by_host() const {
    return build_.tables.add(GGML_TYPE_F32, node_->columns, node_->rows, [](Tensor /*input*/) {});
  }
  Tensor x() const { return build_.dense(inputs_[0]); }
  Tensor shaped(Tensor y) const {
    return ggml_reshape_2d(context_, y, node_->columns, node_->rows);
  }
  Tensor plus(Tensor y, const Weight& bias) const {
    return bias != nullptr ? ggml_add(context_, y, build_.floats(bias)) : y;
  }

  /// Vulkan's own gives each row 512 threads, and aborts at more rows than the driver has groups.
  Tensor rms_norm(Tensor in, float epsilon) const {
    if (in->ne[0] > 256 && in->ne[1] <= 65535) return ggml_rms_norm(context_, in, epsilon);
    Tensor squares = ggml_sum_rows(context_, ggml_sqr(context_, in));
    const float share = 1 / static_cast<float>(in->ne[0]);
    return ggml_div(context_, in,
                    ggml_sqrt(context_, ggml_scale_bias(context_, squares, share, epsilon)));
  }

  /// A column: for each row, the mean over it and the earlier rows of its sequence.
  Tensor running_means(Tensor in, const CumulativeNorm& op) const {
    Tensor row_sums = ggml_sum_rows(context_, in);
    std::vector<Tensor> sums;
    std::vector<float> counts;
    for (const auto [first, length] : op.sequences) {
      Tensor own = ggml_view_1d(context_, row_sums, length, first * sizeof(float));
      sums.push_back(ggml_cumsum(context_, ggml_cont(context_, own)));
      for (int64_t row = 1; row <= length; ++row)
        counts.push_back(static_cast<float>(row * node_->columns));
    }
    return ggml_div(context_,
                    ggml_reshape_2d(context_, build_.concatenated(sums, 0), 1, node_->rows),
                    build_.tables.add(std::move(counts), 1));
  }

  /// ggml's own turns NaN into zero, which would hide damaged weights.
  Tensor relu(Tensor in) const { return ggml_mul(context_, ggml_step(context_, in), in); }

  Tensor with_zero_row() const { return ggml_pad(context_, x(), 0, 1, 0, 0); }
  int32_t zero_row() const { return static_cast<int32_t>(inputs_[0]->ne[1]); }

  /// The rows at `indices`, as [columns, each, groups].
  Tensor grouped(Tensor source, std::vector<int32_t> indices, int64_t each) const {
    const int64_t groups = std::ssize(indices) / each;
    return ggml_reshape_3d(context_,
                           ggml_get_rows(context_, source, build_.tables.add(std::move(indices))),
                           source->ne[0], each, groups);
  }

  /// A row for each group.
  Tensor weighted_sums(Tensor groups, Tensor weights) const {
    Tensor terms =
        ggml_cont(context_, ggml_transpose(context_, ggml_mul(context_, groups, weights)));
    return ggml_reshape_2d(context_, ggml_sum_rows(context_, terms), groups->ne[0], groups->ne[2]);
  }

  /// Stacks what `use` makes of the rows that the window covers, grouped by its position.
  template <class Use>
  Tensor over_window(const ConvWindow& window, const Use& use) const {
    const int64_t cells = window.kernel.area();
    const std::vector<int32_t> covered = covered_rows(window, zero_row());
    Tensor source = with_zero_row();
    return build_.in_parts(node_->rows, cells * source->ne[0], [&](Range rows) {
      return use(grouped(
          source, {covered.begin() + rows.begin * cells, covered.begin() + rows.end() * cells},
          cells));
    });
  }

  const Builder& build_;
  Context& context_;
  const Node* node_ = nullptr;
  std::vector<Tensor> inputs_;
  std::map<const Rotations*, std::array<Tensor, 2>> rotations_;
};

}  // namespace

std::vector<Tensor> lower(const Builder& build, const Nodes& nodes) {
  Lowerer lowerer(build);
  std::vector<Tensor> tensors;
  for (const Node& node : nodes) tensors.push_back(lowerer.lower(node, tensors));
  return tensors;
}

}  // namespace percepta::backends::ggml
