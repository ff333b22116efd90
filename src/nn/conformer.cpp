#include "nn/conformer.h"

#include <cmath>

namespace percepta::nn {

ConformerBlock::HalfStep::HalfStep(const Binder& block, const std::string& suffix,
                                   const TransformerSettings& settings,
                                   const ConformerNames::HalfStep& names)
    : norm(block / Name{"ffn_norm" + suffix, names.norm}, settings.width, settings.epsilon) {
  const Linear up(block / Name{"ffn_up" + suffix, names.up}, settings.width, settings.mlp_bias);
  mlp = {up, settings.activation,
         Linear(block / Name{"ffn_down" + suffix, names.down}, settings.width, up.outputs(),
                settings.mlp_bias)
             .times(filled(1, 1, 0.5F))};
}

ConformerBlock::ConformerBlock(const Binder& block, const TransformerSettings& settings,
                               const ConformerNames& names)
    : activation_(settings.activation),
      before_(block, "", settings, names.half_steps[0]),
      attention_norm_(block / Name{"ln1", names.attention.norm1}, settings.width, settings.epsilon),
      attention_({block, names.attention, {}}, settings),
      convolution_norm_(block / Name{"norm_conv", names.convolution.norm}, settings.width,
                        settings.epsilon),
      after_(block, "_1", settings, names.half_steps[1]),
      last_norm_(block / Name{"ln2", names.attention.norm2}, settings.width, settings.epsilon) {
  const Binder up = block / Name{"conv_pw1", names.convolution.up};
  const int64_t channels = std::max<int64_t>((up / "weight").rows_of(settings.width) / 2, 1);
  const Linear both(up, 2 * channels, settings.width, settings.mlp_bias);
  up_ = both.part({0, channels});
  gate_ = both.part({channels, channels});
  down_ = {block / Name{"conv_pw2", names.convolution.down}, settings.width, channels,
           settings.mlp_bias};

  const Binder kernel = block / Name{"conv_dw", names.convolution.depthwise};
  depthwise_ = Convolution::depthwise(kernel, channels, {odd_taps_of(kernel), 1});
  bind_batch_norm(block, names.convolution.batch_norm, channels);
  Weight& weight = depthwise_.affine.weight;
  Weight& bias = depthwise_.affine.bias;
  weight = combined(weight, batch_scale_, std::multiplies());
  bias = bias != nullptr
             ? combined(combined(bias, batch_scale_, std::multiplies()), batch_shift_, std::plus())
             : batch_shift_;
}

void ConformerBlock::bind_batch_norm(const Binder& block, const std::string& name,
                                     int64_t channels) {
  const auto part = [&](const char* in_gguf, const char* in_checkpoint) {
    return block / Name{in_gguf, name + in_checkpoint};
  };
  batch_scale_ = part("conv_norm.weight", ".weight").vector(channels);
  batch_shift_ = part("conv_norm.bias", ".bias").vector(channels);
  const Binder mean = part("conv_norm_mean", ".running_mean");
  if (block.is_gguf() && !mean.exists()) return;  // The converter has folded the statistics in.
  batch_scale_ = combined(
      batch_scale_, part("conv_norm_var", ".running_var").vector(channels),
      [](float gain, float variance) { return gain / std::sqrt(variance + kTorchEpsilon); });
  batch_shift_ = combined(
      batch_shift_, combined(mean.vector(channels), batch_scale_, std::multiplies()), std::minus());
}

Value ConformerBlock::operator()(Value x, const Grids& lengths, const Grids& valid,
                                 const Attend& attend) const {
  x = before_(x);
  const auto [q, k, v] = attention_.split(attention_.qkv(attention_norm_(x)));
  x = x + attention_.out(attend(q, k, v));
  const Value normed = with_lengths(convolution_norm_(x), lengths, valid);
  const Value gated =
      with_lengths(activate(gate_(normed), Activation::kSigmoid) * up_(normed), valid, lengths);
  x = x + down_(activate(depthwise_({gated, lengths}).values, activation_));
  return last_norm_(after_(x));
}

}  // namespace percepta::nn
