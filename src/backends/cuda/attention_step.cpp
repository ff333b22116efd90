#include "backends/cuda/steps.h"

namespace percepta::backends::cuda {
namespace {

/// Which kernel serves an attention, and what that leaves to be done before it. The scratch memory
/// holds the rotated queries and keys, and then the terms of relative positions.
struct AttentionForm {
  AttentionKernel kernel;
  Matrix q;  ///< Each is without rows if it is not needed.
  Matrix k;
  Matrix terms;

  AttentionForm(const graph::Attention& op, const Frame& shapes) {
    const Matrix& queries = shapes.inputs[0];
    const Matrix& keys = shapes.inputs[1];
    AttentionShape shape{.is_bf16 = queries.is_bf16,
                         .head_width = queries.columns / op.heads,
                         .grid_height = op.grid ? op.grid->height : 0,
                         .adjusts_scores = op.grid || op.soft_cap > 0};
    for (const graph::Segment& segment : *op.segments) {
      shape.most_queries = std::max(shape.most_queries, segment.queries.size);
      shape.adjusts_scores |= segment.band.is_limited();
    }
    kernel = attention_kernel_for(shape);
    if (op.rotations && !kernel.rotates_queries)
      q = Matrix::dense(queries.is_bf16, queries.rows, queries.columns);
    if (op.rotations && !kernel.rotates_keys)
      k = Matrix::dense(keys.is_bf16, keys.rows, keys.columns);
    if (shape.grid_height > 1)
      terms = Matrix::dense(false, queries.rows, op.heads * (op.grid->width + op.grid->height));
  }
};

std::vector<QueryTile> tiles_of(const std::vector<graph::Segment>& segments, int most) {
  std::vector<QueryTile> tiles;
  const auto narrow = [](int64_t row) { return static_cast<int32_t>(row); };
  for (const auto& [queries, keys, band] : segments) {
    for (int64_t first = queries.begin; first < queries.end(); first += most) {
      const graph::Range own{first, std::min<int64_t>(most, queries.end() - first)};
      const graph::Range seen = band.visible(own, keys);
      tiles.push_back({.first_query = narrow(own.begin),
                       .queries = narrow(own.size),
                       .first_key = narrow(keys.begin),
                       .keys = narrow(keys.size),
                       .before = band.before,
                       .after = band.after,
                       .seen_begin = narrow(seen.begin - keys.begin),
                       .seen_end = narrow(seen.end() - keys.begin)});
    }
  }
  return tiles;
}

}  // namespace

int64_t scratch_bytes_of(const graph::Attention& op, const Frame& shapes) {
  const AttentionForm form(op, shapes);
  return form.q.bytes() + form.k.bytes() + form.terms.bytes();
}

Step make_step(const graph::Attention& op, const Frame& shapes, const Supplies& supplies) {
  const AttentionForm form(op, shapes);
  const int most = form.kernel.tile_queries;
  const std::vector<QueryTile> tiles = tiles_of(*op.segments, most);
  const Table table =
      supplies.tables.add(op.segments.get(), most, [&] { return std::span(tiles); });
  const Size grid = op.grid.value_or(Size{});
  Attention fixed{.kernel = form.kernel,
                  .heads = op.heads,
                  .scale = op.scale,
                  .soft_cap = op.soft_cap,
                  .tile_count = static_cast<int>(tiles.size()),
                  .grid_width = grid.width,
                  .grid_height = grid.height};
  fixed.kernel.rotates_queries &= op.rotations != nullptr;
  fixed.kernel.rotates_keys &= op.rotations != nullptr;
  const RotaryTable rotary =
      op.rotations ? RotaryTable(*op.rotations, supplies.tables) : RotaryTable();
  return [=](const Frame& frame) {
    Attention work = fixed;
    work.tiles = table.in(frame);
    work.angles = rotary.in(frame);
    const auto rotated = [&](const Matrix& x, const Matrix& y) {
      if (y.rows > 0) rotate(x, work.angles, y, frame.stream);
      return y.rows > 0 ? y : x;
    };
    work.q = rotated(frame.inputs[0], form.q.at(frame.scratch));
    work.k = rotated(frame.inputs[1], form.k.at(frame.scratch + form.q.bytes()));
    work.v = frame.inputs[2];
    work.y = frame.output;
    if (work.grid_width > 0) {
      work.position_q = frame.inputs[3];
      work.table = frame.inputs[4];
      work.terms = reinterpret_cast<float*>(frame.scratch + form.q.bytes() + form.k.bytes());
    }
    attend(work, frame.stream);
  };
}

}  // namespace percepta::backends::cuda
