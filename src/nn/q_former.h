#pragma once

#include "nn/grids.h"
#include "nn/layers.h"

namespace percepta::nn {

/// A layer of BLIP-2's Q-Former (Li et al., 2023). Queries attend to each other and then to a
/// memory, and pass an MLP. Each step is added and then normed.
class QFormerLayer {
 public:
  static constexpr float kEpsilon = 1e-12F;

  QFormerLayer(const Binder& layer, int64_t width, int64_t memory_width, int heads);

  /// Both are cut into as many equal windows, and each window of queries reads its own.
  Value operator()(Value queries, Value memory, int64_t windows) const;

 private:
  struct Attention {
    Linear q;
    Linear kv;
    Linear out;
    Norm norm;

    Attention(const Binder& layer, const Name& module, int64_t width, int64_t memory_width);
  };

  Value attend(const Attention& step, Value queries, Value memory, int64_t windows) const;

  int heads_;
  Attention to_queries_;
  Attention to_memory_;
  Mlp mlp_;
  Norm last_norm_;
};

}  // namespace percepta::nn
