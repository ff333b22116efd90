#pragma once

namespace percepta::graph {

enum class Activation {
  kNone,
  kGelu,  ///< The exact form, with erf.
  kGeluTanh,
  kQuickGelu,
  kSilu,
  kRelu,
  kReluSquared,
  kTanh,
  kSigmoid,
  kHardSigmoid,
  kHardSwish,
};

}  // namespace percepta::graph
