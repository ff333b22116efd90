// Weights made from others. Nothing is computed until a back end packs the result, so a layout is
// repaired, or a scale folded in, once and at no cost to a run. Nothing is checked here either: a
// weight that the binder stood in for is never read.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/ops.h"

namespace percepta::nn {

using graph::Weight;

Weight generated(int64_t rows, int64_t columns,
                 std::function<double(int64_t row, int64_t column)> value);
Weight filled(int64_t rows, int64_t columns, float value);
/// The same shape, with `function` of each value.
Weight mapped(const Weight& weight, std::function<float(float)> function);
/// Element by element. `b` is shaped like `a`, or is one row, one column or one value.
Weight combined(const Weight& a, const Weight& b, std::function<float(float, float)> function);
Weight scaled(const Weight& weight, float factor);
/// `scales` is a vector of one for each row, or one value.
Weight with_rows_scaled(const Weight& weight, const Weight& scales);

Weight stacked(const std::vector<Weight>& parts);
Weight side_by_side(std::vector<Weight> parts);
Weight rows_of(const Weight& weight, graph::Range rows);
/// Column c of the result is column `source(c)`.
Weight with_columns(const Weight& weight, int64_t columns, std::function<int64_t(int64_t)> source);
/// Row r of the result is row `source(r)`.
Weight with_rows(const Weight& weight, const std::function<int64_t(int64_t)>& source);
/// For a small weight: each read takes all of it.
Weight transposed(const Weight& weight);
/// Turns rows that run over channel, then cell, into rows that run over cell, then channel.
Weight channels_last(const Weight& weight, int64_t channels);

}  // namespace percepta::nn
