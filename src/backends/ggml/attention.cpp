// Segments of one shape become a batch. Only a band needs a mask, which is made on the device for
// a few queries at a time.
#include <array>
#include <limits>
#include <numeric>

#include "backends/ggml/builder.h"

namespace percepta::backends::ggml {
namespace {

using graph::Range;
using graph::Segment;

/// Segments of equal sizes whose keys are evenly spaced.
struct Batch {
  Segment first;
  int64_t count = 1;
  int64_t key_step = 0;

  bool takes(const Segment& next) const {
    const int64_t distance = next.keys.begin - first.keys.begin;
    return !first.band.is_limited() && !next.band.is_limited() &&
           next.queries.size == first.queries.size && next.keys.size == first.keys.size &&
           (count == 1 ? distance >= first.keys.size : distance == count * key_step);
  }
};

class Attender {
 public:
  Attender(const Builder& build, const graph::Attention& op, std::span<const Tensor> inputs)
      : build_(build), op_(op), inputs_(inputs), width_(inputs[0]->ne[0] / op.heads) {}

  Tensor result() const {
    std::vector<Tensor> parts;
    for (const Batch& batch : batches()) {
      if (batch.first.band.is_limited()) {
        parts.push_back(banded(batch.first));
        continue;
      }
      Tensor part = op_.grid || op_.soft_cap > 0 ? nullptr : fused(batch);
      parts.push_back(part != nullptr ? part : unfused(batch));
    }
    return build_.concatenated(parts, 1);
  }

 private:
  std::vector<Batch> batches() const {
    std::vector<Batch> all;
    for (const Segment& segment : *op_.segments) {
      if (all.empty() || !all.back().takes(segment)) {
        all.push_back({segment, 1, segment.keys.size});
      } else if (all.back().count++ == 1) {
        all.back().key_step = segment.keys.begin - all.back().first.keys.begin;
      }
    }
    return all;
  }

  /// [head width, tokens, heads, segments] of a matrix's `rows`, and of those `step` further on.
  Tensor by_heads(Tensor x, Range rows, int64_t count = 1, int64_t step = 0) const {
    const int64_t stride = row_stride(x);
    return ggml_cont(build_.context, build_.view(x, rows.begin * stride,
                                                 {width_, rows.size, x->ne[0] / width_, count},
                                                 {stride, width_, step * stride}));
  }

  /// Null if the device lacks it for these shapes. Keys and values stay f32, since some kernels
  /// would otherwise sum in f16.
  Tensor fused(const Batch& batch) const {
    const auto [queries, keys, band] = batch.first;
    const std::array operands{by_heads(inputs_[0], queries, batch.count, queries.size),
                              by_heads(inputs_[1], keys, batch.count, batch.key_step),
                              by_heads(inputs_[2], keys, batch.count, batch.key_step)};
    Tensor result = ggml_flash_attn_ext(build_.context, operands[0], operands[1], operands[2],
                                        nullptr, op_.scale, 0, 0);
    sum_in_f32(result);
    if (!ggml_backend_dev_supports_op(build_.device, result)) return nullptr;
    const auto type = ggml_backend_dev_type(build_.device);
    if (type != GGML_BACKEND_DEVICE_TYPE_CPU && type != GGML_BACKEND_DEVICE_TYPE_ACCEL) {
      // A GPU's kernel may turn an overflow into zeros, which would be wrong rows with no error.
      Tensor alarm = nullptr;
      for (Tensor operand : operands) {
        Tensor own = nan_unless_in_f16(operand);
        alarm = alarm != nullptr ? ggml_add(build_.context, alarm, own) : own;
      }
      result = ggml_add(build_.context, result, alarm);
    }
    return ggml_reshape_2d(build_.context, result, inputs_[0]->ne[0], queries.size * batch.count);
  }

  /// For each segment of `by_heads`, 0 if all its values are within f16's range, and else NaN.
  Tensor nan_unless_in_f16(Tensor x) const {
    constexpr float kF16ToF32Range = std::numeric_limits<float>::max() / 65504;
    Context& context = build_.context;
    Tensor zeros = ggml_scale(context, ggml_scale(context, x, kF16ToF32Range), 0);
    Tensor of_heads = ggml_sum_rows(
        context, ggml_reshape_4d(context, zeros, x->ne[0] * x->ne[1], x->ne[2], 1, x->ne[3]));
    return ggml_sum_rows(context, ggml_reshape_4d(context, of_heads, x->ne[2], 1, 1, x->ne[3]));
  }

  Tensor unfused(const Batch& batch) const {
    const auto [queries, keys, band] = batch.first;
    const int64_t scores = op_.heads * keys.size * queries.size;
    const int64_t at_once = op_.grid ? 1 : std::max<int64_t>(1, Builder::kMostValues / scores);
    std::vector<Tensor> parts;
    for (int64_t done = 0; done < batch.count; done += at_once) {
      parts.push_back(by_products({{{queries.begin + done * queries.size, queries.size},
                                    {keys.begin + done * batch.key_step, keys.size}},
                                   std::min(at_once, batch.count - done),
                                   batch.key_step}));
    }
    return build_.concatenated(parts, 1);
  }

  /// Several segments must fit in one part.
  Tensor by_products(const Batch& batch) const {
    const Range all = batch.first.queries;
    const Range keys = batch.first.keys;
    Tensor k = by_heads(inputs_[1], keys, batch.count, batch.key_step);
    Tensor v = transposed(by_heads(inputs_[2], keys, batch.count, batch.key_step));
    const int64_t unit = op_.grid && op_.grid->height > 1 ? op_.grid->width : 1;  // Whole lines.
    return build_.in_parts(all.size / unit, unit * op_.heads * keys.size, [&](Range units) {
      const Range queries{all.begin + units.begin * unit, units.size * unit};
      Tensor scores = build_.product(k, by_heads(inputs_[0], queries, batch.count, all.size));
      if (op_.grid) scores = with_positions(scores, queries, units.begin * unit);
      return weighted_values(scores, nullptr, v);
    });
  }

  /// Each run of queries meets only the keys that its band reaches.
  Tensor banded(const Segment& segment) const {
    constexpr int64_t kMostQueries = 256;
    const int64_t reach = std::min<int64_t>(
        segment.keys.size, kMostQueries + segment.band.before + segment.band.after);
    const int64_t values_each = std::max(op_.heads * reach, Builder::kMostValues / kMostQueries);
    return build_.in_parts(segment.queries.size, values_each, [&](Range run) {
      const Range queries{segment.queries.begin + run.begin, run.size};
      const Range keys = segment.band.visible(queries, segment.keys);
      Tensor scores = build_.product(by_heads(inputs_[1], keys), by_heads(inputs_[0], queries));
      if (op_.grid) scores = with_positions(scores, queries, queries.begin - keys.begin);
      return weighted_values(scores, mask_of(queries, keys, segment.band),
                             transposed(by_heads(inputs_[2], keys)));
    });
  }

  /// [keys, queries]: 0 where a key is no further from the middle of the band than its edges are,
  /// and else hugely negative.
  Tensor mask_of(Range queries, Range keys, graph::Band band) const {
    Context& context = build_.context;
    const int64_t before = std::min<int64_t>(band.before, queries.end() - keys.begin);
    const int64_t after = std::min<int64_t>(band.after, keys.end() - queries.begin);
    const auto ramp = [&](int64_t count, float start, int64_t columns) {
      std::vector<float> values(count);
      std::iota(values.begin(), values.end(), start);
      return build_.tables.add(std::move(values), columns);
    };
    const float first_middle =
        static_cast<float>(2 * (queries.begin - keys.begin) + after - before) / 2;
    Tensor places =
        ggml_repeat_4d(context, ramp(keys.size, 0, keys.size), keys.size, queries.size, 1, 1);
    Tensor distances =
        ggml_abs(context, ggml_sub(context, places, ramp(queries.size, first_middle, 1)));
    Tensor excess = ggml_scale_bias(context, distances, 1, -static_cast<float>(before + after) / 2);
    return ggml_scale(context, ggml_relu(context, excess), -1e30F);
  }

  Tensor transposed(Tensor x) const {
    return ggml_cont(build_.context, ggml_transpose(build_.context, x));
  }

  /// The result's rows, from `scores` [keys, queries, heads, segments] and the transposed values.
  Tensor weighted_values(Tensor scores, Tensor mask, Tensor v) const {
    Context& context = build_.context;
    const float cap = op_.soft_cap;
    if (cap > 0) scores = ggml_tanh(context, ggml_scale(context, scores, op_.scale / cap));
    Tensor mixed =
        build_.product(v, ggml_soft_max_ext(context, scores, mask, cap > 0 ? cap : op_.scale, 0));
    return ggml_cont_2d(context, ggml_permute(context, mixed, 0, 2, 1, 3), inputs_[0]->ne[0],
                        scores->ne[1] * scores->ne[3]);
  }

  /// The queries are whole lines of the grid or a part of its only line, from cell `first` on,
  /// counted from the first key. Each is multiplied by the whole table. With the table reversed, a
  /// query's terms for its keys lie side by side, one place earlier than those of the query before.
  Tensor with_positions(Tensor scores, Range queries, int64_t first) const {
    Context& context = build_.context;
    const int64_t width = op_.grid->width;
    const int64_t height = op_.grid->height;
    const int64_t offsets = inputs_[4]->ne[1];
    std::vector<int32_t> backward(offsets);
    std::iota(backward.rbegin(), backward.rend(), 0);
    Tensor table =
        ggml_get_rows(context, build_.dense(inputs_[4]), build_.tables.add(std::move(backward)));
    Tensor terms = build_.product(by_heads(table, {0, offsets}), by_heads(inputs_[3], queries));
    const int64_t head = offsets * queries.size;
    if (height == 1) {
      Tensor skewed =
          build_.view(terms, width - 1 - first, {scores->ne[0], queries.size, op_.heads, 1},
                      {offsets - 1, head, 0});
      return ggml_add(context, scores, ggml_cont(context, skewed));
    }
    const int64_t lines = queries.size / width;
    const int64_t all = queries.size * op_.heads;
    Tensor across = build_.view(terms, offsets - width, {width, width, lines, op_.heads},
                                {offsets - 1, width * offsets, head});
    Tensor down = build_.view(terms, height - 1 - first / width, {height, width, lines, op_.heads},
                              {offsets, width * offsets - 1, head});
    Tensor sums = ggml_reshape_3d(context, scores, width, height, all);
    sums = ggml_add(context, sums, ggml_cont_3d(context, across, width, 1, all));
    sums = ggml_add(context, sums, ggml_cont_3d(context, down, 1, height, all));
    return ggml_reshape_3d(context, sums, width * height, queries.size, op_.heads);
  }

  const Builder& build_;
  const graph::Attention& op_;
  std::span<const Tensor> inputs_;
  int64_t width_;
};

}  // namespace

Tensor attend(const Builder& build, const graph::Attention& op, std::span<const Tensor> inputs) {
  return Attender(build, op, inputs).result();
}

}  // namespace percepta::backends::ggml
