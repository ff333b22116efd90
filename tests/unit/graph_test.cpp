#include <gmock/gmock.h>

#include "base/error.h"
#include "graph/arena.h"
#include "graph/fusion.h"
#include "nn/grids.h"
#include "nn/weights.h"

namespace percepta::graph {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Affine layer(int64_t outputs, int64_t inputs) { return {nn::filled(outputs, inputs, 1)}; }

Value input(Graph& graph) {
  return graph.patches({.pieces = {{10, 10}}, .side = 1, .channels = 16});
}

std::vector<std::string_view> names_of(const Nodes& nodes) {
  std::vector<std::string_view> names;
  for (const Node& node : nodes) names.push_back(name_of(node.op));
  return names;
}

Value gated_block(Value x) {
  const Value gate = activate(linear(x, layer(64, 16)), Activation::kSilu);
  return x + linear(gate * linear(x, layer(64, 16)), layer(16, 64));
}

TEST(Graph, AWrongShapeFailsAtItsCall) {
  Graph graph;
  const Value x = input(graph);
  EXPECT_THAT([&] { linear(x, layer(4, 15)); },
              ThrowsMessage<Failure>(HasSubstr("rows of 16 meet a weight of [4, 15]")));
  EXPECT_THAT([&] { gather(x, {100}); }, ThrowsMessage<Failure>(HasSubstr("no row 100")));
  EXPECT_THAT([&] { attention(x, x, x, 2, nn::each_alone({{9, 9}})); },
              ThrowsMessage<Failure>(HasSubstr("81 of 100")));
  EXPECT_THAT([&] { reshape(x, 7); }, ThrowsMessage<Failure>(HasSubstr("reshape")));
}

TEST(Fusion, AGatedBlockIsTwoProducts) {
  Graph graph;
  const Value result = gated_block(input(graph));
  EXPECT_THAT(names_of(fuse(std::move(graph).finish(result))),
              ElementsAre("patches", "linear", "linear"));
}

TEST(Fusion, WhatIsUsedTwiceStays) {
  Graph graph;
  const Value y = linear(input(graph), layer(8, 16));
  const Value result = join(std::array{activate(y, Activation::kRelu), y});
  EXPECT_THAT(names_of(fuse(std::move(graph).finish(result))),
              ElementsAre("patches", "linear", "unary", "join"));
}

TEST(Arena, DepthCostsNoMemory) {
  const auto bytes_for = [](int depth) {
    Graph graph;
    Value x = input(graph);
    for (int i = 0; i < depth; ++i) x = gated_block(x);
    return schedule(fuse(std::move(graph).finish(x)), Type::kBf16).arena_bytes;
  };
  EXPECT_EQ(bytes_for(30), bytes_for(3));
}

TEST(Arena, ASpreadRowIsAnOddNumberOfLines) {
  EXPECT_EQ(spread_stride(1024, Type::kBf16), 33 * 32);
  EXPECT_EQ(spread_stride(4304, Type::kBf16), 135 * 32);
  EXPECT_EQ(spread_stride(1024, Type::kF32), 65 * 16);
}

TEST(Arena, OnlyOperandsAreNarrow) {
  Graph graph;
  const Value result = gated_block(input(graph));
  const Schedule planned = schedule(fuse(std::move(graph).finish(result)), Type::kBf16);
  std::vector<Type> types;
  types.reserve(planned.slots.size());
  for (const Slot& slot : planned.slots) types.push_back(slot.type);
  // The residual, its copy for the product, the inner values, and the result.
  EXPECT_THAT(types, ElementsAre(Type::kF32, Type::kBf16, Type::kBf16, Type::kF32));
}

}  // namespace
}  // namespace percepta::graph
