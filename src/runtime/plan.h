#pragma once

#include <vector>

#include "families/family.h"

namespace percepta::runtime {

struct Cost {
  double flops = 0;
  int64_t working_bytes = 0;
};

/// All that follows from an input's size, whatever its kind.
struct Plan {
  const families::Network* network = nullptr;
  std::vector<nn::Piece> pieces;
  families::PromptLayout layout{{}};
  std::vector<Cost> piece_costs;  ///< Of each in a pass of its own.
  Cost cost;                      ///< Of the network, for this input by itself.
  int64_t width = 0;

  int64_t floats() const { return layout.rows() * width; }
};

}  // namespace percepta::runtime
