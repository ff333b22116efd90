#include "backends/cuda/hopper/kernels.h"
#include "backends/cuda/steps.h"

namespace percepta::backends::cuda {
namespace {

/// Which kernels serve an attention, and what that leaves to be done before them. The scratch
/// memory holds the rotated queries and keys, and then the terms of relative positions.
struct AttentionForm {
  bool suits_wgmma = false;
  AttentionKernel kernel;  ///< That of the segments which wgmma does not take.
  Matrix q;                ///< Each is without rows if it is not needed.
  Matrix k;
  Matrix terms;

  AttentionForm(const graph::Attention& op, const Frame& shapes, const Shared& shared) {
    const Matrix& queries = shapes.inputs[0];
    const Matrix& keys = shapes.inputs[1];
    AttentionShape shape{.is_bf16 = queries.is_bf16,
                         .head_width = queries.columns / op.heads,
                         .grid_height = op.grid ? op.grid->height : 0,
                         .adjusts_scores = op.grid || op.soft_cap > 0};
    suits_wgmma = shared.uses_wgmma && shape.is_bf16 && !shape.adjusts_scores &&
                  shapes.is_aligned && shape.head_width % 8 == 0 &&
                  shape.head_width <= hopper::kWidestHead;
    bool uses_wgmma = false;
    for (const graph::Segment& segment : *op.segments) {
      uses_wgmma |= is_for_wgmma(segment);
      if (is_for_wgmma(segment)) continue;
      shape.most_queries = std::max(shape.most_queries, segment.queries.size);
      shape.most_keys = std::max(shape.most_keys, segment.keys.size);
      shape.adjusts_scores |= segment.band.is_limited();
    }
    kernel = attention_kernel_for(shape);
    if (uses_wgmma || !op.rotations) kernel.rotates_queries = kernel.rotates_keys = false;
    if (op.rotations && !kernel.rotates_queries)
      q = Matrix::dense(queries.is_bf16, queries.rows, queries.columns);
    if (op.rotations && !kernel.rotates_keys)
      k = Matrix::dense(keys.is_bf16, keys.rows, keys.columns);
    if (shape.grid_height > 1)
      terms = Matrix::dense(false, queries.rows, op.heads * (op.grid->width + op.grid->height));
  }

  /// Each segment chooses for itself, so that its bits do not depend on the others.
  bool is_for_wgmma(const graph::Segment& segment) const {
    return suits_wgmma && segment.keys.size >= hopper::kFewestKeys && !segment.band.is_limited();
  }
};

std::vector<QueryTile> tiles_of(std::span<const graph::Segment> segments, int most) {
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

int64_t scratch_bytes_of(const graph::Attention& op, const Frame& shapes, const Shared& shared) {
  const AttentionForm form(op, shapes, shared);
  return form.q.bytes() + form.k.bytes() + form.terms.bytes();
}

Step make_step(const graph::Attention& op, const Frame& shapes, const Supplies& supplies) {
  const AttentionForm form(op, shapes, supplies.shared);
  std::array<std::vector<graph::Segment>, 2> segments;
  for (const graph::Segment& segment : *op.segments)
    segments[form.is_for_wgmma(segment) ? 1 : 0].push_back(segment);
  std::vector<QueryTile> tiles = tiles_of(segments[0], form.kernel.tile_queries);
  std::vector<int64_t> lengths;
  for (const graph::Segment& segment : segments[1]) lengths.push_back(segment.queries.size);
  const int most_for_wgmma =
      lengths.empty()
          ? 0
          : hopper::tile_queries_for(lengths, op.heads, shapes.output.columns / op.heads);
  const std::vector<QueryTile> for_wgmma = tiles_of(segments[1], most_for_wgmma);
  const int wgmma_tiles = static_cast<int>(for_wgmma.size());
  const Size grid = op.grid.value_or(Size{});
  const Attention fixed{.kernel = form.kernel,
                        .heads = op.heads,
                        .scale = op.scale,
                        .soft_cap = op.soft_cap,
                        .tile_count = static_cast<int>(tiles.size()),
                        .grid_width = grid.width,
                        .grid_height = grid.height};
  tiles.insert(tiles.end(), for_wgmma.begin(), for_wgmma.end());
  const Table table =
      supplies.tables.add(op.segments.get(), form.kernel.tile_queries << 16 | most_for_wgmma,
                          [&] { return std::span(tiles); });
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
    if (work.tile_count > 0) attend(work, frame.stream);
    work.tiles += work.tile_count;
    work.tile_count = wgmma_tiles;
    if (work.tile_count > 0) hopper::attend(work, frame.stream);
  };
}

}  // namespace percepta::backends::cuda
