#include "nn/weights.h"

#include <algorithm>

namespace percepta::nn {
namespace {

using graph::make_weight;

std::vector<float> read_rows(const Weight& weight, int64_t first, int64_t count) {
  std::vector<float> values(count * weight->columns);
  weight->read(first, count, values.data());
  return values;
}

/// A weight whose rows are those of `parts`, and so is compact if they all are, alike.
/// `for_runs(first, count, take)` calls `take(part, first, count)` for each run in turn.
template <class ForRuns>
Weight of_runs(int64_t rows, const std::vector<Weight>& parts, const ForRuns& for_runs) {
  const int64_t columns = parts.front()->columns;
  Compact form = parts.front()->compact.form;
  for (const Weight& part : parts) {
    if (part->compact.form != form || part->compact.scales != nullptr) form = Compact::kNone;
  }
  const auto read = [=](int64_t first, int64_t count, float* out) {
    for_runs(first, count, [&](const Weight& part, int64_t begin, int64_t size) {
      part->read(begin, size, out);
      out += size * columns;
    });
  };
  const auto read_compact = [=](int64_t first, int64_t count, std::byte* out) {
    for_runs(first, count, [&](const Weight& part, int64_t begin, int64_t size) {
      part->compact.read(begin, size, out);
      out += size * bytes_of(form, columns);
    });
  };
  return make_weight({rows, columns, read, {form, read_compact}});
}

}  // namespace

Weight generated(int64_t rows, int64_t columns, std::function<double(int64_t, int64_t)> value) {
  return make_weight(
      {rows, columns,
       [columns, value = std::move(value)](int64_t first, int64_t count, float* out) {
         for (int64_t r = first; r < first + count; ++r) {
           for (int64_t c = 0; c < columns; ++c) *out++ = static_cast<float>(value(r, c));
         }
       }});
}

Weight filled(int64_t rows, int64_t columns, float value) {
  return generated(rows, columns, [value](int64_t, int64_t) { return value; });
}

Weight mapped(const Weight& weight, std::function<float(float)> function) {
  return make_weight(
      {weight->rows, weight->columns,
       [weight, function = std::move(function)](int64_t first, int64_t count, float* out) {
         weight->read(first, count, out);
         std::transform(out, out + count * weight->columns, out, function);
       }});
}

Weight combined(const Weight& a, const Weight& b, std::function<float(float, float)> function) {
  return make_weight(
      {a->rows, a->columns,
       [a, b, function = std::move(function)](int64_t first, int64_t count, float* out) {
         a->read(first, count, out);
         const bool one_row = b->rows == 1;
         const std::vector<float> others = one_row ? b->values() : read_rows(b, first, count);
         const int64_t step = b->columns == 1 ? 0 : 1;
         for (int64_t r = 0; r < count; ++r) {
           const float* const other = &others[one_row ? 0 : r * b->columns];
           for (int64_t c = 0; c < a->columns; ++c, ++out) *out = function(*out, other[c * step]);
         }
       }});
}

Weight scaled(const Weight& weight, float factor) {
  return mapped(weight, [factor](float value) { return value * factor; });
}

Weight with_rows_scaled(const Weight& weight, const Weight& scales) {
  graph::WeightSource result = *combined(weight, transposed(scales), std::multiplies());
  if (weight->compact.scales == nullptr) {
    result.compact = weight->compact;
    result.compact.scales = combined(filled(1, weight->rows, 1), scales, std::multiplies());
  }
  return make_weight(std::move(result));
}

Weight stacked(const std::vector<Weight>& parts) {
  int64_t rows = 0;
  for (const Weight& part : parts) rows += part->rows;
  return of_runs(rows, parts, [parts](int64_t first, int64_t count, const auto& take) {
    for (const Weight& part : parts) {
      const int64_t taken = std::clamp<int64_t>(part->rows - first, 0, count);
      if (taken > 0) take(part, first, taken);
      count -= taken;
      first = std::max<int64_t>(0, first - part->rows);
    }
  });
}

Weight side_by_side(std::vector<Weight> parts) {
  int64_t columns = 0;
  for (const Weight& part : parts) columns += part->columns;
  const int64_t rows = parts.front()->rows;
  return make_weight(
      {rows, columns, [parts = std::move(parts)](int64_t first, int64_t count, float* out) {
         for (int64_t r = first; r < first + count; ++r) {
           for (const Weight& part : parts) {
             part->read(r, 1, out);
             out += part->columns;
           }
         }
       }});
}

Weight rows_of(const Weight& weight, graph::Range rows) {
  return of_runs(rows.size, {weight}, [=](int64_t first, int64_t count, const auto& take) {
    take(weight, rows.begin + first, count);
  });
}

Weight with_columns(const Weight& weight, int64_t columns, std::function<int64_t(int64_t)> source) {
  return make_weight(
      {weight->rows, columns,
       [weight, columns, source = std::move(source)](int64_t first, int64_t count, float* out) {
         const std::vector<float> values = read_rows(weight, first, count);
         for (int64_t c = 0; c < columns; ++c) {
           const int64_t from = source(c);
           for (int64_t r = 0; r < count; ++r)
             out[r * columns + c] = values[r * weight->columns + from];
         }
       }});
}

Weight with_rows(const Weight& weight, const std::function<int64_t(int64_t)>& source) {
  return of_runs(weight->rows, {weight}, [=](int64_t first, int64_t count, const auto& take) {
    for (int64_t r = first; r < first + count; ++r) take(weight, source(r), 1);
  });
}

Weight transposed(const Weight& weight) {
  return make_weight(
      {weight->columns, weight->rows, [weight](int64_t first, int64_t count, float* out) {
         const std::vector<float> values = weight->values();
         for (int64_t c = first; c < first + count; ++c) {
           for (int64_t r = 0; r < weight->rows; ++r) *out++ = values[r * weight->columns + c];
         }
       }});
}

Weight channels_last(const Weight& weight, int64_t channels) {
  const int64_t cells = weight->columns / channels;
  return with_columns(weight, weight->columns,
                      [=](int64_t c) { return c % channels * cells + c / channels; });
}

}  // namespace percepta::nn
