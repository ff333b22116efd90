#include "families/parts/gemma4.h"

#include "media/sizing.h"

namespace percepta::families::gemma4 {
namespace {

nn::Binder matrix_of(const nn::Binder& layer) {
  return layer.has_weight() ? layer : layer / Name{"", "linear"};
}

std::optional<graph::Clamp> bind_bounds(const nn::Binder& layer, const std::string& side) {
  const nn::Binder low = layer / (side + "_min");
  if (!low.exists()) return std::nullopt;
  return graph::Clamp{low.vector(1), (layer / (side + "_max")).vector(1)};
}

}  // namespace

ClippedLinear::ClippedLinear(const nn::Binder& layer, int64_t outputs, int64_t inputs)
    : linear(matrix_of(layer), outputs, inputs, Bias::kIfPresent),
      of_input(bind_bounds(layer, "input")),
      of_output(bind_bounds(layer, "output")) {}

ClippedLinear::ClippedLinear(const nn::Binder& layer, int64_t inputs)
    : ClippedLinear(layer, (matrix_of(layer) / "weight").axis(0), inputs) {}

Value ClippedLinear::operator()(Value x) const {
  x = linear(of_input ? clamp(x, *of_input) : x);
  return of_output ? clamp(x, *of_output) : x;
}

Embedder::Embedder(const Source& source, int64_t inputs, float epsilon)
    : norm_(gainless_norm(epsilon)) {
  const Name module =
      source.kind == TowerKind::kVision ? Name{"mm", "embed_vision"} : Name{"mm.a", "embed_audio"};
  projection_ = {source.weights / module / Name{"input_projection", "embedding_projection"}, inputs,
                 Bias::kIfPresent};
}

Traits picture_traits(int64_t width, bool non_causal, const CellBudget& budget) {
  return {.width = width,
          .placeholder = "<|image|>",
          .markers = {"<|image>", "<image|>"},
          .non_causal = non_causal,
          .limits = {.most = true},
          .cell_side = budget.side};
}

Traits sound_traits(int64_t width) { return {width, "<|audio|>", {"<|audio>", "<audio|>"}}; }

AxisPositions::AxisPositions(const nn::Binder& tensor, int64_t width, Order order) {
  // What the largest budget can reach. A published table is three times as long.
  constexpr int64_t kMostUsed = int64_t{3} * 1120;
  const int64_t length = std::max<int64_t>(tensor.rows_of(width) / 2, 1);
  whole_ = order == Order::kAxisFirst
               ? tensor.tensor({2, length, width}, width)
               : nn::with_rows(tensor.tensor({length, 2, width}, width),
                               [=](int64_t row) { return row % length * 2 + row / length; });
  used_ = std::min(length, kMostUsed);
  table_ = nn::stacked({nn::rows_of(whole_, {0, used_}), nn::rows_of(whole_, {length, used_})});
}

Value AxisPositions::operator()(Graph& graph, const Grids& grids) const {
  if (std::ranges::any_of(grids,
                          [&](Size grid) { return std::max(grid.width, grid.height) > used_; }))
    fail(Fault::kInput, "this model has positions for only {} patches along a side; crop it",
         used_);
  const Value table = graph.constant(table_);
  return nn::look_up(table, grids, [](Size, Point cell) { return cell.x; }) +
         nn::look_up(table, grids, [&](Size, Point cell) { return used_ + cell.y; });
}

CellBudget::CellBudget(const Source& source, int patch)
    : patches(source.tower.integer(source.key({"projector.scale_factor", "pooling_kernel_size"}), 1,
                                   8, 3)),
      side(patches * patch),
      cells(source.processor().count("max_soft_tokens", 280)),
      filter(read_filter(source, Filter::kBicubic)) {
  require_integer(source.processor(), "pooling_kernel_size", patches);
  require_integer(source.processor(), "patch_size", patch);
}

void CellBudget::operator()(Recipe& recipe, const TokenLimits& limits, int64_t longest) const {
  const Size picture = recipe.picture();
  const Size grid = media::cells_within(picture, side, limits.most.value_or(cells));
  if (std::max(grid.width, grid.height) > longest) {
    fail(Fault::kInput,
         "an image of {} x {} would be longer than this model's {} positions; lower the token "
         "limit, or crop it",
         picture.width, picture.height, longest);
  }
  recipe.add(recipe.resize(recipe.original(), grid * side, filter));
}

}  // namespace percepta::families::gemma4
