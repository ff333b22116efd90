#include "graph/graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "base/error.h"

namespace percepta::graph {
namespace {

/// Binding has already checked the file, so a failure here is a family's mistake.
template <class... Args>
void require(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail(Fault::kInternal, message, std::forward<Args>(args)...);
}

void require_vector(std::string_view what, const Weight& vector, int64_t length) {
  if (vector == nullptr) return;
  require(vector->rows == 1 && vector->columns == length, "{} is [{}, {}], not a vector of {}",
          what, vector->rows, vector->columns, length);
}

Value same_shape(Op op, Value x) {
  return x.graph->add(std::move(op), std::array{x}, x.rows(), x.columns());
}

Value binary(Binary::Kind kind, Value a, Value b) {
  require(a.columns() == b.columns() && (a.rows() == b.rows() || b.rows() == 1),
          "binary: [{}, {}] does not go with [{}, {}]", a.rows(), a.columns(), b.rows(),
          b.columns());
  return a.graph->add(Binary{kind}, std::array{a, b}, a.rows(), a.columns());
}

/// Checks that `x` holds the window's maps, and counts the positions that it takes on them.
int64_t positions_of(const ConvWindow& window, Value x) {
  int64_t pixels = 0;
  int64_t positions = 0;
  for (const Size map : window.maps) {
    const Size output = window.output_of(map);
    require(output.width > 0 && output.height > 0, "convolution: a map of {} x {} is too small",
            map.width, map.height);
    pixels += map.area();
    positions += output.area();
  }
  require(pixels == x.rows(), "convolution: the maps have {} pixels, not {}", pixels, x.rows());
  return positions;
}

Attention checked_attention(Value q, Value k, Value v, int heads, const Segments& segments,
                            Scoring scoring) {
  require(heads > 0 && q.columns() % heads == 0 && k.columns() % (q.columns() / heads) == 0 &&
              q.columns() % k.columns() == 0 && v.columns() == k.columns() && v.rows() == k.rows(),
          "attention: q [{}, {}], k [{}, {}] and v [{}, {}] do not make {} heads", q.rows(),
          q.columns(), k.rows(), k.columns(), v.rows(), v.columns(), heads);
  int64_t covered = 0;
  for (const auto& [queries, keys, band] : *segments) {
    require(queries.begin == covered && queries.size > 0 && keys.begin >= 0 && keys.size > 0 &&
                keys.end() <= k.rows(),
            "attention: the segment at query {} is empty, out of order or beyond the keys",
            queries.begin);
    require(band.before >= 0 && band.after >= 0 &&
                band.visible({queries.begin, 1}, keys).size > 0 &&
                band.visible({queries.end() - 1, 1}, keys).size > 0,
            "attention: the band of the segment at query {} leaves a query no key", queries.begin);
    covered = queries.end();
  }
  require(covered == q.rows(), "attention: segments cover {} of {} queries", covered, q.rows());
  const int64_t head_width = q.columns() / heads;
  const float scale = scoring.scale.value_or(static_cast<float>(1 / std::sqrt(head_width)));
  require(scale > 0 && scoring.soft_cap >= 0, "attention: a scale of {} and a soft cap of {}",
          scale, scoring.soft_cap);
  return {.heads = heads, .segments = segments, .scale = scale, .soft_cap = scoring.soft_cap};
}

int64_t scores_in(const Segment& segment) {
  const auto& [queries, keys, band] = segment;
  if (!band.is_limited()) return queries.size * keys.size;
  int64_t scores = 0;
  for (int64_t row = queries.begin; row < queries.end(); ++row)
    scores += band.visible({row, 1}, keys).size;
  return scores;
}

}  // namespace

int64_t Value::rows() const { return graph->node(id).rows; }
int64_t Value::columns() const { return graph->node(id).columns; }

Value Graph::add(Op op, std::span<const Value> inputs, int64_t rows, int64_t columns) {
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max();
  require(rows > 0 && columns > 0 && rows <= kLargest && columns <= kLargest,
          "{}: the result would be [{}, {}]", name_of(op), rows, columns);
  Node node{std::move(op), {}, rows, columns};
  for (const Value input : inputs) {
    require(input.graph == this, "{}: an input belongs to another graph", name_of(node.op));
    node.inputs.push_back(input.id);
  }
  nodes_.push_back(std::move(node));
  return {this, static_cast<int>(nodes_.size()) - 1};
}

Value Graph::patches(Patches op) {
  int64_t rows = 0;
  for (const Size piece : op.pieces) rows += (piece / op.side).area();
  const int64_t columns = Size::square(op.side).area() * op.channels;
  return add(std::move(op), {}, rows, columns);
}

Value Graph::tokens(Tokens op) {
  const int64_t rows = std::reduce(op.lengths.begin(), op.lengths.end());
  const int64_t columns = op.table->columns;
  return add(std::move(op), {}, rows, columns);
}

Value Graph::constant(Weight weight) {
  const int64_t rows = weight->rows;
  const int64_t columns = weight->columns;
  return add(Constant{std::move(weight)}, {}, rows, columns);
}

Nodes Graph::finish(Value result) && {
  // The caller is handed dense rows that the run wrote.
  if (node(result.id).is_view() || node(result.id).is<Constant>()) result = join({&result, 1});
  return prune(std::move(nodes_), result.id);
}

Value linear(Value x, Affine affine) {
  const int64_t outputs = affine.weight->rows;
  require(x.columns() == affine.weight->columns, "linear: rows of {} meet a weight of [{}, {}]",
          x.columns(), outputs, affine.weight->columns);
  require_vector("linear: the bias", affine.bias, outputs);
  return x.graph->add(Linear{.main = std::move(affine)}, std::array{x}, x.rows(), outputs);
}

Value convolve(Value x, ConvWindow window, Affine affine) {
  const int64_t outputs = affine.weight->rows;
  require(window.kernel.area() * x.columns() == affine.weight->columns,
          "convolution: {} cells of {} channels meet a weight of [{}, {}]", window.kernel.area(),
          x.columns(), outputs, affine.weight->columns);
  require_vector("convolution: the bias", affine.bias, outputs);
  const int64_t rows = positions_of(window, x);
  Linear op{.main = std::move(affine), .window = std::make_shared<ConvWindow>(std::move(window))};
  return x.graph->add(std::move(op), std::array{x}, rows, outputs);
}

Value convolve_depthwise(Value x, ConvWindow window, Affine affine) {
  require(affine.weight->rows == window.kernel.area() && affine.weight->columns == x.columns(),
          "depthwise: {} cells of {} channels meet a weight of [{}, {}]", window.kernel.area(),
          x.columns(), affine.weight->rows, affine.weight->columns);
  require_vector("depthwise: the bias", affine.bias, x.columns());
  const int64_t rows = positions_of(window, x);
  Depthwise op{std::make_shared<ConvWindow>(std::move(window)), std::move(affine)};
  return x.graph->add(std::move(op), std::array{x}, rows, x.columns());
}

Value rope(Value x, std::shared_ptr<const Rotations> rotations) {
  const int64_t pairs = rotations->pairs;
  require(pairs > 0 && x.columns() % (2 * pairs) == 0 &&
              std::ssize(rotations->cosines) == x.rows() * pairs &&
              std::ssize(rotations->sines) == x.rows() * pairs,
          "rope: {} angles, {} a row, do not fit [{}, {}]", rotations->cosines.size(), pairs,
          x.rows(), x.columns());
  return same_shape(Rope{std::move(rotations)}, x);
}

Value attention(Value q, Value k, Value v, int heads, const Segments& segments, Scoring scoring) {
  return q.graph->add(checked_attention(q, k, v, heads, segments, scoring), std::array{q, k, v},
                      q.rows(), q.columns());
}

Value relative_attention(Value q, Value k, Value v, int heads, const Segments& segments,
                         Value position_q, Value table, Size grid, Scoring scoring) {
  Attention op = checked_attention(q, k, v, heads, segments, scoring);
  op.grid = grid;
  const int64_t offsets = 2 * grid.width - 1 + (grid.height > 1 ? 2 * grid.height - 1 : 0);
  require(position_q.rows() == q.rows() && position_q.columns() == q.columns() &&
              table.rows() == offsets &&
              (table.columns() == q.columns() || table.columns() * heads == q.columns()),
          "attention: q′ [{}, {}] and a table of [{}, {}] do not fit a grid of {} x {}",
          position_q.rows(), position_q.columns(), table.rows(), table.columns(), grid.width,
          grid.height);
  for (const auto& [queries, keys, band] : *segments) {
    require(queries.begin == keys.begin && queries.size == keys.size &&
                (grid.height == 1 ? keys.size <= grid.width
                                  : keys.size == grid.area() && !band.is_limited()),
            "attention: the segment at query {} does not lie on the grid", queries.begin);
  }
  return q.graph->add(std::move(op), std::array{q, k, v, position_q, table}, q.rows(), q.columns());
}

Value norm(Value x, Norm op) {
  require_vector("norm: the gain", op.gain, x.columns());
  require_vector("norm: the bias", op.bias, x.columns());
  return same_shape(std::move(op), x);
}

Value cumulative_norm(Value x, CumulativeNorm op) {
  int64_t covered = 0;
  for (const Range sequence : op.sequences) {
    require(sequence.begin == covered && sequence.size > 0,
            "cumulative-norm: the sequence at row {} is empty or out of order", sequence.begin);
    covered = sequence.end();
  }
  require(covered == x.rows(), "cumulative-norm: sequences cover {} of {} rows", covered, x.rows());
  return same_shape(std::move(op), x);
}

Value softmax(Value x) { return same_shape(Softmax{}, x); }

Value route(Value scores, Route op) {
  require(op.bias != nullptr && op.chosen > 0, "route: it needs a bias, and experts to choose");
  require_vector("route: the bias", op.bias, scores.columns());
  return same_shape(std::move(op), scores);
}

Value mix(Value x, Value shares, Mixture op) {
  const Experts& experts = *op.experts;
  require(shares.rows() == x.rows() && shares.columns() == std::ssize(experts.members),
          "mixture: shares of [{}, {}] do not go with {} rows and {} experts", shares.rows(),
          shares.columns(), x.rows(), experts.members.size());
  const int64_t inner = experts.members.front().up.weight->rows;
  const int64_t outputs = experts.ones->rows;
  for (const auto& [gate, up, down] : experts.members) {
    require(gate.weight->columns == x.columns() && up.weight->columns == x.columns() &&
                gate.weight->rows == inner && up.weight->rows == inner &&
                down.weight->columns == inner && down.weight->rows == outputs,
            "mixture: an expert does not lead from {} through {} to {}", x.columns(), inner,
            outputs);
  }
  return x.graph->add(std::move(op), std::array{x, shares}, x.rows(), outputs);
}

Value clamp(Value x, Clamp op) {
  require(op.low != nullptr && op.high != nullptr && op.low->size() == 1 && op.high->size() == 1,
          "clamp: each bound must be one value");
  return same_shape(std::move(op), x);
}

Value activate(Value x, Activation activation) {
  return activation == Activation::kNone ? x : same_shape(Unary{activation}, x);
}

Value operator+(Value a, Value b) { return binary(Binary::Kind::kAdd, a, b); }
Value operator*(Value a, Value b) { return binary(Binary::Kind::kMultiply, a, b); }

Value gather(std::span<const Value> sources, std::vector<int32_t> rows) {
  const int64_t columns = sources.front().columns();
  int64_t available = 0;
  for (const Value source : sources) {
    require(source.columns() == columns, "gather: rows of {} and of {} cannot be stacked", columns,
            source.columns());
    available += source.rows();
  }
  bool in_order = sources.size() == 1 && std::ssize(rows) == available;
  for (size_t i = 0; i < rows.size(); ++i) {
    require(rows[i] >= 0 && rows[i] < available, "gather: no row {} among {}", rows[i], available);
    in_order = in_order && static_cast<size_t>(rows[i]) == i;
  }
  if (in_order) return sources.front();
  const int64_t count = std::ssize(rows);
  return sources.front().graph->add(Gather{std::move(rows)}, sources, count, columns);
}

Value gather(Value source, std::vector<int32_t> rows) {
  return gather({&source, 1}, std::move(rows));
}

Value blend(Value x, Blend op) {
  for (const Blend::Tap tap : op.taps) {
    require(tap.row >= 0 && tap.row < x.rows(), "blend: no row {} among {}", tap.row, x.rows());
  }
  const int64_t rows = std::ssize(op.starts) - 1;
  return x.graph->add(std::move(op), std::array{x}, rows, x.columns());
}

Value join(std::span<const Value> parts) {
  int64_t columns = 0;
  for (const Value part : parts) {
    require(part.rows() == parts.front().rows(), "join: {} rows do not fit beside {}", part.rows(),
            parts.front().rows());
    columns += part.columns();
  }
  return parts.front().graph->add(Join{}, parts, parts.front().rows(), columns);
}

Value slice(Value x, int64_t first_column, int64_t columns) {
  require(first_column >= 0 && first_column + columns <= x.columns(),
          "slice: columns {} to {} are not among {}", first_column, first_column + columns,
          x.columns());
  return x.graph->add(Slice{first_column}, std::array{x}, x.rows(), columns);
}

Value reshape(Value x, int64_t columns) {
  require(columns > 0 && x.rows() * x.columns() % columns == 0,
          "reshape: [{}, {}] does not divide into rows of {}", x.rows(), x.columns(), columns);
  if (x.graph->node(x.id).is<Slice>()) x = join({&x, 1});  // A slice has gaps between its rows.
  return x.graph->add(Reshape{}, std::array{x}, x.rows() * x.columns() / columns, columns);
}

Nodes prune(Nodes nodes, int result) {
  std::vector<bool> needed(nodes.size());
  needed[result] = true;
  for (int id = result; id >= 0; --id) {
    if (!needed[id]) continue;
    for (const int input : nodes[id].inputs) needed[input] = true;
  }
  Nodes kept;
  std::vector<int> new_id(nodes.size());
  for (int id = 0; id <= result; ++id) {
    if (!needed[id]) continue;
    for (int& input : nodes[id].inputs) input = new_id[input];
    new_id[id] = static_cast<int>(kept.size());
    kept.push_back(std::move(nodes[id]));
  }
  return kept;
}

double flops_of(const Node& node) {
  const auto columns = static_cast<double>(node.columns);
  if (const auto* op = std::get_if<Linear>(&node.op)) {
    const int products = op->factor.weight != nullptr ? 2 : 1;
    return 2 * products * columns * static_cast<double>(node.rows * op->main.weight->columns);
  }
  if (const auto* op = std::get_if<Mixture>(&node.op)) {
    const auto& [gate, up, down] = op->experts->members.front();
    const int64_t weights = gate.weight->size() + up.weight->size() + down.weight->size();
    return 2 * static_cast<double>(weights) * static_cast<double>(node.rows * op->chosen);
  }
  double flops = 0;
  if (const auto* op = std::get_if<Attention>(&node.op)) {
    for (const auto& segment : *op->segments)
      flops += 4 * columns * static_cast<double>(scores_in(segment));
  }
  return flops;
}

int64_t bytes_of(const Nodes& nodes) {
  constexpr int64_t kBytesOfANode = 2048;  // With a back end's step for it.
  const auto bytes_in = [](const auto& table) {
    return std::ssize(std::as_bytes(std::span(table)));
  };
  int64_t bytes = kBytesOfANode * std::ssize(nodes);
  std::set<const Rotations*> counted;
  for (const Node& node : nodes) {
    if (const auto* op = std::get_if<Gather>(&node.op)) bytes += bytes_in(op->rows);
    if (const auto* op = std::get_if<Mixture>(&node.op))
      bytes += 4 * kBytesOfANode * std::ssize(op->experts->members);
    if (const auto* op = std::get_if<Blend>(&node.op))
      bytes += bytes_in(op->taps) + bytes_in(op->starts);
    if (const auto* op = std::get_if<Rope>(&node.op);
        op != nullptr && counted.insert(op->rotations.get()).second)
      bytes += 2 * bytes_in(op->rotations->sines);
    if (const auto* op = std::get_if<Constant>(&node.op);
        op != nullptr && op->weight.use_count() == 1)
      bytes += op->weight->size() * int64_t{sizeof(float)};
  }
  return bytes;
}

}  // namespace percepta::graph
