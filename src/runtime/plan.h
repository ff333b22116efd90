#pragma once

#include <vector>

#include "families/family.h"

namespace percepta::runtime {

struct Cost {
  double flops = 0;
  int64_t working_bytes = 0;
};

/// Decides how many pieces go into one pass.
class PassBudget {
 public:
  explicit PassBudget(int64_t bytes) : left_(bytes) {}

  /// Whether the piece fits beside those admitted so far. The first always does, so that one which
  /// is over the budget by itself runs alone.
  bool admit(const Cost& piece) {
    if (piece.working_bytes > left_ && !is_empty_) return false;
    left_ -= piece.working_bytes;
    is_empty_ = false;
    return true;
  }

 private:
  int64_t left_;
  bool is_empty_ = true;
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
