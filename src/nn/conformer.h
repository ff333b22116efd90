#pragma once

#include <functional>

#include "nn/convolution.h"
#include "nn/transformer.h"

namespace percepta::nn {

/// What a checkpoint calls a block's parts.
struct ConformerNames {
  struct HalfStep {
    std::string norm, up, down;
  };
  struct Convolution {
    std::string norm, up, depthwise, batch_norm, down;
  };

  std::array<HalfStep, 2> half_steps;
  BlockNames attention;  ///< Its second norm is the one that ends the block.
  Convolution convolution;
};

/// A block of the conformer (Gulati et al., 2020): half an MLP, attention, a convolution, half an
/// MLP, and a norm.
class ConformerBlock {
 public:
  /// From q, k and v to the heads' outputs, which is where the models differ.
  using Attend = std::function<Value(Value q, Value k, Value v)>;

  /// The settings' `mlp_bias` is that of the convolutions too.
  ConformerBlock(const Binder& block, const TransformerSettings& settings,
                 const ConformerNames& names);

  /// The batch norm, as a factor and a term for each channel.
  const Weight& batch_scale() const { return batch_scale_; }
  const Weight& batch_shift() const { return batch_shift_; }

  /// The convolution reads only the `valid` start of each sequence.
  Value operator()(Value x, const Grids& lengths, const Grids& valid, const Attend& attend) const;

 private:
  struct HalfStep {
    Norm norm;
    Mlp mlp;

    HalfStep(const Binder& block, const std::string& suffix, const TransformerSettings& settings,
             const ConformerNames::HalfStep& names);
    Value operator()(Value x) const { return x + mlp(norm(x)); }
  };

  void bind_batch_norm(const Binder& block, const std::string& name, int64_t channels);

  Activation activation_;
  HalfStep before_;
  Norm attention_norm_;
  SelfAttention attention_;
  Norm convolution_norm_;
  Linear up_;
  Linear gate_;
  Convolution depthwise_;
  Weight batch_scale_;
  Weight batch_shift_;
  Linear down_;
  HalfStep after_;
  Norm last_norm_;
};

}  // namespace percepta::nn
