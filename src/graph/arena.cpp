#include "graph/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/numbers.h"

namespace percepta::graph {
namespace {

constexpr int64_t kAlignment = 64;

int count_of(const Nodes& nodes) { return static_cast<int>(nodes.size()); }

bool is_operand(const Node& user, size_t input) {
  return ((user.is<Linear>() || user.is<Mixture>()) && input == 0) || user.is<Attention>();
}

Type operand_type(const Node& user, Type operands) {
  const auto* linear = std::get_if<Linear>(&user.op);
  return linear != nullptr && linear->main.is_sensitive ? Type::kF32 : operands;
}

std::vector<Type> types_of(const Nodes& nodes, Type operands) {
  std::vector<Type> types(nodes.size(), operands);
  types.back() = Type::kF32;
  for (int id = count_of(nodes) - 1; id >= 0; --id) {
    const Node& node = nodes[id];
    if (node.is<Constant>()) types[id] = Type::kF32;
    const bool only_moves = node.is_view() || node.is<Gather>() || node.is<Join>();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool may_be_narrow =
          (is_operand(node, i) && operand_type(node, operands) == operands) ||
          (only_moves && types[id] == operands);
      if (!may_be_narrow) types[node.inputs[i]] = Type::kF32;
    }
  }
  for (int id = 0; id < count_of(nodes); ++id) {
    if (nodes[id].is_view()) types[id] = types[nodes[id].inputs[0]];
  }
  return types;
}

Nodes with_operand_copies(Nodes nodes, Type operands) {
  const std::vector<Type> types = types_of(nodes, operands);
  Nodes result;
  std::vector<int> new_id(nodes.size());
  std::map<std::pair<int, Type>, int> copy_of;
  for (int id = 0; id < count_of(nodes); ++id) {
    Node& node = nodes[id];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int input = node.inputs[i];
      const Node& source = result[new_id[input]];
      const Type wanted = operand_type(node, operands);
      const bool unfit = types[input] != wanted || (node.is<Linear>() && source.is<Slice>());
      if (!is_operand(node, i) || !unfit) {
        node.inputs[i] = new_id[input];
        continue;
      }
      if (copy_of.emplace(std::pair(input, wanted), count_of(result)).second) {
        result.push_back({Join{}, {new_id[input]}, source.rows, source.columns});
      }
      node.inputs[i] = copy_of[{input, wanted}];
    }
    new_id[id] = count_of(result);
    result.push_back(std::move(node));
  }
  return result;
}

std::vector<int64_t> strides_of(const Nodes& nodes, const std::vector<Type>& types,
                                StrideRule stride_of) {
  std::vector<int64_t> strides(nodes.size());
  std::vector<bool> stays_dense(nodes.size());
  stays_dense.back() = true;
  for (int id = count_of(nodes) - 1; id >= 0; --id) {
    const Node& node = nodes[id];
    const auto* linear = std::get_if<Linear>(&node.op);
    const bool joins_rows = node.is<Reshape>() || (linear != nullptr && linear->window != nullptr);
    if (joins_rows || (node.is_view() && stays_dense[id])) stays_dense[node.inputs[0]] = true;
    const bool is_dense = node.is<Constant>() || stays_dense[id];
    strides[id] = is_dense ? node.columns : stride_of(node, types[id]);
  }
  return strides;
}

/// The input that `node` reads value by value as it writes, and so may overwrite; else -1.
int overwritable_input(const Node& node) {
  if (node.is<Unary>() || node.is<Binary>() || node.is<Clamp>()) return 0;
  return node.is<Linear>() && node.inputs.size() == 2 ? 1 : -1;
}

/// A range of the arena, in use from node `first` to node `last`.
struct Block {
  int first = 0;
  int last = 0;
  int64_t bytes = 0;
  int64_t offset = 0;
};

/// For each node, the node whose block holds its result. Fills in the owners' `blocks`.
std::vector<int> find_owners(const Nodes& nodes, const std::vector<Type>& types,
                             const std::vector<int64_t>& strides, std::vector<Block>& blocks) {
  std::vector<int> owners(nodes.size());
  for (int id = 0; id < count_of(nodes); ++id) {
    const Node& node = nodes[id];
    owners[id] = node.is_view() ? owners[node.inputs[0]] : id;
    const bool in_arena = !node.is_view() && !node.is<Constant>();
    const int64_t bytes = node.rows * strides[id] * bytes_of(types[id]);
    blocks.push_back({id, id, in_arena ? round_up(bytes, kAlignment) : 0});
    for (const int input : node.inputs) blocks[owners[input]].last = id;
  }

  for (int id = 0; id < count_of(nodes); ++id) {
    const Node& node = nodes[id];
    if (node.is_view()) owners[id] = owners[node.inputs[0]];
    const int which = overwritable_input(node);
    if (which < 0) continue;
    const int input = node.inputs[which];
    Block& block = blocks[owners[input]];
    const auto readers =
        std::ranges::count(node.inputs, owners[input], [&](int other) { return owners[other]; });
    if (block.last == id && block.bytes > 0 && readers == 1 && types[input] == types[id] &&
        strides[input] == strides[id] && !nodes[input].is_view()) {
      owners[id] = owners[input];
      block.last = blocks[id].last;
      blocks[id].bytes = 0;
    }
  }
  return owners;
}

/// Largest first, each in the lowest gap that fits it. Returns the arena's size.
int64_t place(std::vector<Block>& blocks) {
  std::vector<Block*> waiting;
  for (Block& block : blocks) {
    if (block.bytes > 0) waiting.push_back(&block);
  }
  std::ranges::stable_sort(waiting, std::greater(), &Block::bytes);
  std::vector<Block*> placed;  // By offset.
  int64_t size = 0;
  for (Block* block : waiting) {
    for (const Block* other : placed) {
      if (other->last < block->first || block->last < other->first) continue;
      if (block->offset + block->bytes <= other->offset) break;
      block->offset = std::max(block->offset, other->offset + other->bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), block);
    size = std::max(size, block->offset + block->bytes);
  }
  return size;
}

}  // namespace

Schedule schedule(Nodes nodes, Type operands, StrideRule stride_of) {
  Schedule result{.nodes = with_operand_copies(std::move(nodes), operands)};
  const std::vector<Type> types = types_of(result.nodes, operands);
  const std::vector<int64_t> strides = strides_of(result.nodes, types, stride_of);
  std::vector<Block> blocks;
  const std::vector<int> owners = find_owners(result.nodes, types, strides, blocks);
  result.arena_bytes = place(blocks);

  for (int id = 0; id < count_of(result.nodes); ++id) {
    const Node& node = result.nodes[id];
    Slot slot{types[id], node.is<Constant>() ? id : -1, blocks[owners[id]].offset, strides[id]};
    if (node.is_view()) slot = result.slots[node.inputs[0]];
    if (node.is<Reshape>()) slot.stride = node.columns;
    if (const auto* op = std::get_if<Slice>(&node.op)) {
      slot.offset += op->first_column * bytes_of(slot.type);
    }
    result.slots.push_back(slot);
  }
  return result;
}

}  // namespace percepta::graph
