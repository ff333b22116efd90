#include "graph/comparison.h"

namespace percepta::graph {
namespace {

template <class Kind>
bool has_same_settings(const Kind& a, const Kind& b) {
  if constexpr (std::is_same_v<Kind, Unary>) return a.activation == b.activation;
  if constexpr (std::is_same_v<Kind, Norm>) return a.kind == b.kind && a.epsilon == b.epsilon;
  if constexpr (std::is_same_v<Kind, Rope>) return a.rotations->sines == b.rotations->sines;
  if constexpr (std::is_same_v<Kind, Gather>) return a.rows == b.rows;
  if constexpr (std::is_same_v<Kind, CumulativeNorm>) return a.epsilon == b.epsilon;
  if constexpr (std::is_same_v<Kind, Attention>) {
    return a.heads == b.heads && a.scale == b.scale && a.soft_cap == b.soft_cap &&
           std::ranges::equal(*a.segments, *b.segments, {}, &Segment::band, &Segment::band);
  }
  return true;
}

bool is_alike(const Node& a, const Node& b) {
  if (a.op.index() != b.op.index() || a.inputs != b.inputs || a.rows != b.rows ||
      a.columns != b.columns)
    return false;
  return std::visit(
      [&]<class Kind>(const Kind& op) { return has_same_settings(op, std::get<Kind>(b.op)); },
      a.op);
}

}  // namespace

std::optional<std::string_view> first_difference(const Nodes& a, const Nodes& b) {
  for (size_t id = 0; id < a.size(); ++id) {
    if (id == b.size() || !is_alike(a[id], b[id])) return name_of(a[id].op);
  }
  return b.size() > a.size() ? std::optional(name_of(b[a.size()].op)) : std::nullopt;
}

}  // namespace percepta::graph
