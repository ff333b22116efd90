#include "nn/vit.h"

#include "base/error.h"

namespace percepta::nn {
namespace {

int positioned_tokens(const VitSettings& settings) {
  return settings.class_has_position ? settings.class_tokens : 0;
}

}  // namespace

Grids sizes_of(Pieces pieces) {
  Grids sizes;
  for (const Piece& piece : pieces) sizes.push_back(piece.size);
  return sizes;
}

Grids valid_lengths(Pieces pieces) {
  Grids lengths;
  for (const Piece& piece : pieces) lengths.push_back({static_cast<int>(piece.valid), 1});
  return lengths;
}

Grids PatchEmbedding::grids(Pieces pieces) const {
  constexpr int64_t kMostPatches = 1 << 20;
  const Grids result = sizes_of(pieces) / side;
  for (const Size grid : result) {
    if (grid.area() <= kMostPatches) continue;
    fail(
        Fault::kInput,
        "this model would cut it into {} x {} patches, over the limit of {}; lower the token limit",
        grid.width, grid.height, kMostPatches);
  }
  return result;
}

Value PatchEmbedding::project(Value patches) const {
  // A picture's detail is a faint ripple on its brightness, which rounding would drown.
  graph::Affine exact = projection.affine;
  exact.is_sensitive = true;
  return linear(patches, exact);
}

PatchEmbedding bind_patches(const Binder& layer, const VitSettings& settings) {
  const Size patch = Size::square(settings.patch);
  return {settings.patch_is_linear
              ? Linear(layer, settings.width, patch.area() * kRgb, settings.patch_bias)
              : Linear::of_kernel(layer, settings.width, kRgb, patch, settings.patch_bias),
          settings.patch, settings.normalization};
}

Vit::Vit(const Binder& tower, const VitSettings& of_tower, const VitNames& names)
    : settings(of_tower),
      patches(bind_patches(tower / Name{"patch_embd", names.patches}, settings)) {
  const int width = settings.width;
  if (settings.class_tokens > 0) {
    class_tokens =
        (tower / Name{"class_embd", names.class_tokens}).matrix(settings.class_tokens, width);
  }
  const Binder table = tower / Name{"position_embd.weight", names.positions};
  if (settings.resampling) {
    positions = {table, width, positioned_tokens(settings)};
  } else {
    positions.grid = settings.grid();
    positions.table = table.matrix(positioned_tokens(settings) + positions.grid.area(), width);
  }
  if (settings.pre_norm)
    pre_norm = {tower / Name{"pre_ln", names.pre_norm}, width, settings.epsilon};
  blocks = {tower / Name{"blk", names.layers}, settings, names.block, names.block_in_gguf};
  if (settings.post_norm)
    post_norm = {tower / Name{"post_ln", names.post_norm}, width, settings.epsilon};
  (tower / "head").ignore();  // SigLIP's, for pooling, which is bound apart if at all.
  (tower / "embeddings.mask_token").ignore();  // Only training uses it.
}

Value Vit::place(Value embedded, const Grids& grids) const {
  Graph& graph = *embedded.graph;
  const auto with_class = [&](Value x) {
    return class_tokens != nullptr ? surround(graph.constant(class_tokens), x, grids) : x;
  };
  const Value table =
      resample(graph.constant(positions.table), positions.grid, grids,
               settings.resampling.value_or(Resampling::kLinear), positioned_tokens(settings));
  return pre_norm(settings.class_has_position ? with_class(embedded) + table
                                              : with_class(embedded + table));
}

Sequence VitSettings::sequence(const Grids& grids) const {
  return {each_alone(grids, class_tokens),
          rotary ? rotations_after(class_tokens, grids, head_width(), *rotary) : nullptr};
}

Value Vit::operator()(Graph& graph, Pieces pieces) const {
  return post_norm(blocks(embed(graph, pieces), sequence(patches.grids(pieces))));
}

Value Vit::features(Graph& graph, Pieces pieces) const {
  return drop_leading((*this)(graph, pieces), patches.grids(pieces), settings.class_tokens);
}

}  // namespace percepta::nn
