#include "nn/sam.h"

#include <algorithm>
#include <cmath>

namespace percepta::nn {

Sam::Sam(const Binder& tower, const SamSettings& settings)
    : window_(settings.window),
      patches_{Linear::of_kernel(tower / Name{"patch_embd", "patch_embed.proj"}, settings.width,
                                 kRgb, Size::square(kPatch)),
               kPatch, settings.normalization},
      positions_(tower / Name{"pos_embd.weight", "pos_embed"}, settings.width),
      first_neck_(Convolution::dense(tower / "neck.0", settings.width, {1, 1})),
      first_norm_(tower / "neck.1", first_neck_.outputs(), settings.epsilon),
      second_neck_(Convolution::dense(tower / "neck.2", first_neck_.outputs(), {3, 3})),
      second_norm_(tower / "neck.3", second_neck_.outputs(), settings.epsilon) {
  const BlockNames names{.norm1 = "pre_ln",
                         .qkv = "attn.qkv",
                         .out = "attn.out",
                         .norm2 = "post_ln",
                         .up = "mlp.lin1",
                         .down = "mlp.lin2"};
  BlockNames in_checkpoint = names;
  in_checkpoint.norm1 = "norm1";
  in_checkpoint.out = "attn.proj";
  in_checkpoint.norm2 = "norm2";
  for (int index = 0; index < settings.depth; ++index) {
    const Binder block = tower / Name{"blk", "blocks"} / index;
    // SAM leaves these terms unscaled, where the graph scales the whole score.
    const auto table = [&](const Name& name) {
      const int width = settings.head_width();
      return scaled((block / name).matrix((block / name).rows_of(width), width),
                    std::sqrt(static_cast<float>(width)));
    };
    layers_.push_back({{{block, in_checkpoint, names}, settings},
                       std::ranges::count(settings.global_blocks, index) > 0,
                       table({"attn.pos_w.weight", "attn.rel_pos_w"}),
                       table({"attn.pos_h.weight", "attn.rel_pos_h"})});
  }
}

Value Sam::attend(const Layer& layer, Value qkv, int side, const graph::Segments& segments) {
  const auto stretched = [&](const Weight& table) {
    return resample(qkv.graph->constant(table), {static_cast<int>(table->rows), 1},
                    {{2 * side - 1, 1}}, Resampling::kLinear);
  };
  const auto [q, k, v] = layer.block.attention.split(qkv);
  return relative_attention(q, k, v, layer.block.attention.heads, segments, q,
                            stack(std::array{stretched(layer.by_column), stretched(layer.by_line)}),
                            Size::square(side));
}

/// Each run of equal grids has tables of its own.
Value Sam::attend_globally(const Layer& layer, Value qkv, const Grids& grids) {
  std::vector<Value> results;
  graph::Range rows;
  for (auto first = grids.begin(); first != grids.end();) {
    const Grids run(first,
                    std::find_if(first, grids.end(), [&](Size grid) { return grid != *first; }));
    rows = {rows.end(), first->area() * std::ssize(run)};
    results.push_back(attend(layer, some_rows(qkv, rows), first->width, each_alone(run)));
    first += std::ssize(run);
  }
  return stack(results);
}

Maps Sam::operator()(Graph& graph, Pieces pieces) const {
  const Grids grids = patches_.grids(pieces);
  const AttentionWindows windows(grids, window_, AttentionWindows::Edges::kPadded);
  Value x = patches_(graph, pieces) + resample(graph.constant(positions_.table), positions_.grid,
                                               grids, Resampling::kCubicAntialiased);
  for (const Layer& layer : layers_) {
    const Block& block = layer.block;
    const Value qkv = block.attention.qkv(block.norm1(x));
    // A window is padded with zeros after the norm, and so with the bias after the product.
    const auto in_windows = [&] {
      const Value padded =
          gather(std::array{qkv, graph.constant(block.attention.qkv.affine.bias)}, windows.rows);
      return gather(attend(layer, padded, window_, windows.segments), windows.places);
    };
    x = x +
        block.attention.out(layer.is_global ? attend_globally(layer, qkv, grids) : in_windows());
    x = x + block.mlp(block.norm2(x));
  }
  x = first_norm_(first_neck_({x, grids}).values);
  return {second_norm_(second_neck_({x, grids}).values), grids};
}

}  // namespace percepta::nn
