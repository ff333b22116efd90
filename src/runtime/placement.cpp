#include "runtime/placement.h"

namespace percepta::runtime {

std::vector<float> separators_of(const Plan& plan) {
  const graph::Weight learned = plan.network->separators();
  return learned ? learned->values() : std::vector<float>();
}

void place_rows(const Plan& plan, std::span<const float* const> firsts, const float* separators,
                float* rows, std::vector<backends::Transfer>& transfers) {
  using Run = families::PromptLayout::Run;
  for (const Run& run : plan.layout.runs()) {
    if (const float* first = run.piece == Run::kSeparator ? separators : firsts[run.piece])
      transfers.push_back({first + run.first * plan.width, rows, run.count * plan.width});
    rows += run.count * plan.width;
  }
}

}  // namespace percepta::runtime
