#include "nn/grids.h"

#include <array>

#include "base/numbers.h"
#include "nn/weights.h"

namespace percepta::nn {
namespace {

void append(std::vector<int32_t>& rows, int64_t first, int64_t count) {
  for (int64_t row = first; row < first + count; ++row) rows.push_back(static_cast<int32_t>(row));
}

}  // namespace

Grids operator/(Grids grids, int divisor) {
  for (Size& grid : grids) grid = grid / divisor;
  return grids;
}

Grids operator*(Grids grids, int factor) {
  for (Size& grid : grids) grid = grid * factor;
  return grids;
}

graph::Segments each_alone(const Grids& grids, int64_t leading) {
  std::vector<graph::Segment> segments;
  graph::Range tokens;
  for (const Size grid : grids) {
    tokens = {tokens.end(), leading + grid.area()};
    segments.push_back({tokens, tokens});
  }
  return std::make_shared<const std::vector<graph::Segment>>(std::move(segments));
}

graph::Segments each_to_its_past(const Grids& lengths, int reach) {
  std::vector<graph::Segment> segments = *each_alone(lengths);
  for (graph::Segment& segment : segments) segment.band = graph::Band::causal(reach);
  return std::make_shared<const std::vector<graph::Segment>>(std::move(segments));
}

graph::Segments each_to_its_own(const Grids& queries, const Grids& keys) {
  std::vector<graph::Segment> segments = *each_alone(queries);
  const graph::Segments of_keys = each_alone(keys);
  for (size_t i = 0; i < segments.size(); ++i) segments[i].keys = (*of_keys)[i].keys;
  return std::make_shared<const std::vector<graph::Segment>>(std::move(segments));
}

Value some_rows(Value x, graph::Range rows) {
  std::vector<int32_t> chosen;
  append(chosen, rows.begin, rows.size);
  return gather(x, std::move(chosen));
}

Value stack(std::span<const Value> parts) {
  std::vector<int32_t> rows;
  for (const Value part : parts) append(rows, std::ssize(rows), part.rows());
  return gather(parts, std::move(rows));
}

Value repeat(Value x, size_t pieces) {
  std::vector<int32_t> rows;
  for (size_t piece = 0; piece < pieces; ++piece) append(rows, 0, x.rows());
  return gather(x, std::move(rows));
}

Value surround(Value before, Value x, const Grids& grids, std::optional<Value> after) {
  std::vector<Value> sources{x, before};
  if (after) sources.push_back(*after);
  std::vector<int32_t> rows;
  int64_t first = 0;
  for (const Size grid : grids) {
    append(rows, x.rows(), before.rows());
    append(rows, first, grid.area());
    if (after) append(rows, x.rows() + before.rows(), after->rows());
    first += grid.area();
  }
  return gather(sources, std::move(rows));
}

Value drop_leading(Value x, const Grids& grids, int64_t leading) {
  std::vector<int32_t> rows;
  int64_t first = 0;
  for (const Size grid : grids) {
    append(rows, first + leading, grid.area());
    first += leading + grid.area();
  }
  return gather(x, std::move(rows));
}

Value first_rows(Value x, const Grids& grids, int64_t leading) {
  std::vector<int32_t> rows;
  int64_t first = 0;
  for (const Size grid : grids) {
    append(rows, first, 1);
    first += leading + grid.area();
  }
  return pick(x, rows);
}

Value look_up(Value table, const Grids& grids, const std::function<int64_t(Size, Point)>& row_of) {
  std::vector<int32_t> rows;
  for (const Size grid : grids) {
    for (int y = 0; y < grid.height; ++y) {
      for (int x = 0; x < grid.width; ++x)
        rows.push_back(static_cast<int32_t>(row_of(grid, {x, y})));
    }
  }
  return gather(table, std::move(rows));
}

Value enlarge(Value x, const Grids& from, const Grids& to) {
  std::vector<int32_t> rows;
  int32_t first = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    const Size factor{to[i].width / from[i].width, to[i].height / from[i].height};
    for (int y = 0; y < to[i].height; ++y) {
      for (int c = 0; c < to[i].width; ++c)
        rows.push_back(first + y / factor.height * from[i].width + c / factor.width);
    }
    first += static_cast<int32_t>(from[i].area());
  }
  return gather(x, std::move(rows));
}

Value with_lengths(Value x, const Grids& from, const Grids& to) {
  std::vector<int32_t> rows;
  std::vector<Value> sources{x};
  int64_t first = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    const int64_t kept = std::min(from[i].area(), to[i].area());
    append(rows, first, kept);
    rows.insert(rows.end(), to[i].area() - kept, static_cast<int32_t>(x.rows()));
    if (kept < to[i].area() && sources.size() == 1)
      sources.push_back(x.graph->constant(filled(1, x.columns(), 0)));
    first += from[i].area();
  }
  return gather(sources, std::move(rows));
}

AttentionWindows::AttentionWindows(const Grids& grids, int side, Edges edges) {
  for (const Size grid : grids) places.resize(places.size() + grid.area());
  std::vector<graph::Segment> runs;
  int32_t first = 0;
  const auto add_window = [&](Size grid, Point corner) {
    const int64_t begin = std::ssize(rows);
    for (int y = corner.y; y < corner.y + side; ++y) {
      for (int x = corner.x; x < corner.x + side; ++x) {
        if (x < grid.width && y < grid.height) {
          places[first + y * grid.width + x] = static_cast<int32_t>(rows.size());
          rows.push_back(first + y * grid.width + x);
        } else if (edges == Edges::kPadded) {
          rows.push_back(outside());
        }
      }
    }
    const graph::Range window{begin, std::ssize(rows) - begin};
    runs.push_back({window, window});
  };
  for (const Size grid : grids) {
    for (int top = 0; top < grid.height; top += side) {
      for (int left = 0; left < grid.width; left += side) add_window(grid, {left, top});
    }
    first += static_cast<int32_t>(grid.area());
  }
  segments = std::make_shared<const std::vector<graph::Segment>>(std::move(runs));
}

Value last_rows(Value x, const Grids& from, const Grids& to) {
  std::vector<int32_t> rows;
  int32_t end = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    end += from[i].width;
    append(rows, end - to[i].width, to[i].width);
  }
  return gather(x, std::move(rows));
}

Value crop(Value x, const Grids& from, const Grids& to) {
  std::vector<int32_t> rows;
  int64_t first = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    for (int64_t y = 0; y < to[i].height; ++y) append(rows, first + y * from[i].width, to[i].width);
    first += from[i].area();
  }
  return gather(x, std::move(rows));
}

Value merge(Value x, const Grids& grids, int side) {
  if (side == 1) return x;
  return reshape(gather(x, AttentionWindows(grids, side).rows), x.columns() * side * side);
}

Value average_pool(Value x, const Grids& grids, Size to) {
  return average_pool(x, grids, Grids(grids.size(), to));
}

Value average_pool(Value x, const Grids& grids, const Grids& sizes) {
  const auto span_of = [](int64_t index, int from, int count) {
    return std::array{static_cast<int>(index * from / count),
                      static_cast<int>(ceil_div((index + 1) * from, count))};
  };
  graph::Blend op;
  int32_t first = 0;
  for (size_t piece = 0; piece < grids.size(); ++piece) {
    const Size grid = grids[piece];
    const Size to = sizes[piece];
    for (int cell = 0; cell < to.area(); ++cell) {
      const auto [top, bottom] = span_of(cell / to.width, grid.height, to.height);
      const auto [left, right] = span_of(cell % to.width, grid.width, to.width);
      const float weight = 1.0F / static_cast<float>((bottom - top) * (right - left));
      for (int y = top; y < bottom; ++y) {
        for (int c = left; c < right; ++c) op.taps.push_back({first + y * grid.width + c, weight});
      }
      op.end_row();
    }
    first += static_cast<int32_t>(grid.area());
  }
  return blend(x, std::move(op));
}

}  // namespace percepta::nn
