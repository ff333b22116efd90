#include "graph/tables.h"

#include "base/error.h"
#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::graph {

std::vector<int32_t> covered_rows(const ConvWindow& window, int32_t outside) {
  std::vector<int32_t> rows;
  int32_t first = 0;
  for (const Size map : window.maps) {
    const Size output = window.output_of(map);
    for (int position = 0; position < output.area(); ++position) {
      const int left = position % output.width * window.stride - window.before.x;
      const int top = position / output.width * window.stride - window.before.y;
      for (int y = top; y < top + window.kernel.height; ++y) {
        for (int x = left; x < left + window.kernel.width; ++x) {
          const bool is_inside = x >= 0 && x < map.width && y >= 0 && y < map.height;
          rows.push_back(is_inside ? first + y * map.width + x : outside);
        }
      }
    }
    first += static_cast<int32_t>(map.area());
  }
  return rows;
}

void read_rows(const WeightSource& weight, Type type, std::byte* out, int64_t stride, int threads) {
  const int64_t run = ceil_div<int64_t>(1 << 16, weight.columns);
  parallel_for(threads, ceil_div(weight.rows, run), [&](int64_t index, int /*worker*/) {
    const int64_t rows = std::min(run, weight.rows - index * run);
    std::vector<float> values(rows * weight.columns);
    weight.read(index * run, rows, values.data());
    for (int64_t r = 0; r < rows; ++r) {
      const auto row = std::span(values).subspan(r * weight.columns, weight.columns);
      std::byte* const to = out + (index * run + r) * stride * bytes_of(type);
      if (type == Type::kF32) std::ranges::copy(row, reinterpret_cast<float*>(to));
      if (type == Type::kBf16) std::ranges::transform(row, reinterpret_cast<Bf16*>(to), to_bf16);
    }
  });
}

std::vector<float> cut_patches(const Patches& op, std::span<const PieceData> pieces) {
  std::vector<float> values;
  const auto cut = [&](Size grid, const auto& value_at) {
    for (int patch = 0; patch < grid.area(); ++patch) {
      const Point corner{patch % grid.width * op.side, patch / grid.width * op.side};
      for (int y = corner.y; y < corner.y + op.side; ++y) {
        for (int x = corner.x; x < corner.x + op.side; ++x) {
          for (int c = 0; c < op.channels; ++c) values.push_back(value_at(x, y, c));
        }
      }
    }
  };
  for (size_t p = 0; p < op.pieces.size(); ++p) {
    const Size grid = op.pieces[p] / op.side;
    if (const auto* image = std::get_if<ImageView>(&pieces[p])) {
      cut(grid, [&](int x, int y, int c) { return op.normalization(image->at(x, y)[c], c); });
    } else {
      cut(grid, [view = std::get<FloatView>(pieces[p])](int x, int y, int c) {
        return view.at(x, y, c);
      });
    }
  }
  return values;
}

void embed_tokens(const Tokens& op, std::span<const PieceData> pieces, Range rows, float* out) {
  size_t piece = 0;
  for (int64_t done = 0, index = rows.begin; done < rows.size; ++done, ++index) {
    while (index >= op.lengths[piece]) index -= op.lengths[piece++];
    const int32_t id = std::get<TokenIds>(pieces[piece])[index];
    if (id < 0 || id >= op.table->rows) {
      fail(Fault::kInput, "the token {} is not among the model's {}; use the model's own tokenizer",
           id, op.table->rows);
    }
    op.table->read(id, 1, out + done * op.table->columns);
  }
}

}  // namespace percepta::graph
