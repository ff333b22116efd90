#include "families/parts/gemma_conformer.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "nn/convolution.h"

namespace percepta::families::gemma_conformer {
namespace {

using gemma4::ClippedLinear;
using nn::Binder;
using nn::Convolution;

class HalfStep {
 public:
  /// `suffix` and `module` tell a block's two apart, in a GGUF and in a checkpoint.
  HalfStep(const Binder& block, const std::string& suffix, const std::string& module,
           const ConformerSettings& settings)
      : activation_(settings.activation) {
    const auto part = [&](const char* in_gguf, const char* in_checkpoint) {
      return block / Name{"", module} / Name{in_gguf + suffix, in_checkpoint};
    };
    before_ = nn::rms_norm(part("ffn_norm", "pre_layer_norm"), settings.width, settings.epsilon);
    up_ = {part("ffn_up", "ffw_layer_1"), settings.width};
    down_ = {part("ffn_down", "ffw_layer_2"), settings.width, up_.linear.outputs()};
    after_ =
        nn::rms_norm(part("ffn_post_norm", "post_layer_norm"), settings.width, settings.epsilon)
            .times(nn::filled(1, 1, settings.mlp_share));
  }

  Value operator()(Value x) const {
    return x + after_(down_(activate(up_(before_(x)), activation_)));
  }

 private:
  Activation activation_;
  nn::Norm before_, after_;
  ClippedLinear up_, down_;
};

/// Over the few keys before each query, with relative positions.
class LocalAttention {
 public:
  LocalAttention(const Binder& block, const ConformerSettings& settings, const Names& names)
      : heads_(settings.heads),
        reach_(settings.reach),
        scoring_{settings.key_scale, settings.soft_cap} {
    const int64_t width = settings.width;
    const int64_t head = settings.head_width();
    const Binder module = block / Name{"", names.attention};
    q_ = {module / Name{"attn_q", "q_proj"}, width, width};
    k_ = {module / Name{"attn_k", "k_proj"}, width, width};
    v_ = {module / Name{"attn_v", "v_proj"}, width, width};
    out_ = {block / names.out, width, width};
    // The keys' scale goes on the whole score, and so must be taken out of the positions' share.
    distances_ = nn::Linear(module / names.distances, width, width, Bias::kIfPresent)
                     .times(nn::filled(1, 1, 1 / settings.key_scale));
    Weight scales = (module / names.query_scales).vector(head);
    if (!settings.has_softplus_applied) scales = nn::mapped(scales, softplus);
    query_scales_ = nn::scaled(nn::with_columns(scales, width, [=](int64_t c) { return c % head; }),
                               std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(head)));
  }

  /// `sinusoids` has a row for each distance within reach.
  Value operator()(Value x, const graph::Segments& segments, int longest, Value sinusoids) const {
    std::vector<int32_t> rows;
    for (int distance = 1 - longest; distance < longest; ++distance)
      rows.push_back(std::clamp(distance, 0, reach_));
    const Value table = gather(distances_(sinusoids), std::move(rows));
    const Value q = q_(x) * x.graph->constant(query_scales_);
    const Value k = k_(x);
    return out_(
        relative_attention(q, k, v_(x), heads_, segments, q, table, {longest, 1}, scoring_));
  }

 private:
  int heads_;
  int reach_;
  graph::Scoring scoring_;
  ClippedLinear q_, k_, v_, out_;
  nn::Linear distances_;
  Weight query_scales_;
};

class CausalConvolution {
 public:
  CausalConvolution(const Binder& block, const ConformerSettings& settings)
      : activation_(settings.activation) {
    const int64_t width = settings.width;
    const Binder module = block / Name{"", "lconv1d"};
    before_ = nn::rms_norm(module / Name{"conv_norm", "pre_layer_norm"}, width, settings.epsilon);
    up_ = {module / Name{"conv_pw1", "linear_start"}, 2 * width, width};
    const Binder kernel = module / Name{"conv_dw", "depthwise_conv1d"};
    depthwise_ = Convolution::depthwise(kernel, width, {nn::taps_of(kernel), 1});
    depthwise_.padding = nn::Padding::kCausal;
    inner_ = nn::rms_norm(module / Name{"norm_conv", "conv_norm"}, width, settings.epsilon);
    down_ = {module / Name{"conv_pw2", "linear_end"}, width, width};
  }

  Value operator()(Value x, const Grids& lengths) const {
    const int64_t width = x.columns();
    const Value both = up_(before_(x));
    const Value gated =
        activate(slice(both, width, width), Activation::kSigmoid) * slice(both, 0, width);
    return x + down_(activate(inner_(depthwise_({gated, lengths}).values), activation_));
  }

 private:
  Activation activation_;
  nn::Norm before_, inner_;
  ClippedLinear up_, down_;
  Convolution depthwise_;
};

}  // namespace

float softplus(float x) { return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x))); }

ConformerSettings read_settings(const Source& source, const nn::TransformerSettings& defaults,
                                const TowerKeys& keys, const std::string& prefix) {
  const Settings& tower = source.tower;
  ConformerSettings settings{read_transformer(source, defaults, keys)};
  settings.soft_cap = static_cast<float>(tower.real(prefix + "attention_logit_cap", 50));
  settings.mlp_share = static_cast<float>(tower.real(prefix + "residual_weight", 0.5));
  if (source.is_gguf()) settings.epsilon = gemma4::kEpsilon;  // Many files record a wrong one.
  require_integer(tower, "num_mel_bins", kBins);
  require_integer(tower, prefix + "attention_chunk_size", 12);
  require_integer(tower, prefix + "attention_context_left", 13);
  require_integer(tower, prefix + "attention_context_right", 0);
  if (tower.real("gradient_clipping", 1e10) < 1e10)
    tower.reject("gradient_clipping", "clamping the activations is not implemented");
  return settings;
}

void require_front_end(const Settings& extractor, const FrontEnd& implemented) {
  const auto& [length, lowest, highest, floor, preemphasis] = implemented;
  for (const auto& [key, value] : {std::pair("feature_size", kBins),
                                   {"sampling_rate", media::kMelSampleRate},
                                   {"hop_length", media::kHop},
                                   {"frame_length", length},
                                   {"fft_length", static_cast<int>(std::bit_ceil(length + 1U))}})
    require_integer(extractor, key, value);
  for (const auto& [key, value] : {std::pair("min_frequency", lowest),
                                   {"max_frequency", highest},
                                   {"mel_floor", floor},
                                   {"preemphasis", preemphasis},
                                   {"input_scale_factor", 1.0}})
    require_reals(extractor, key, {value});
  if (preemphasis > 0) require_flag(extractor, "preemphasis_htk_flavor", true);
  for (const char* key : {"per_bin_mean", "per_bin_stddev"}) require_absent(extractor, key);
}

struct Blocks::Block {
  HalfStep first_half;
  nn::Norm before_attention;
  LocalAttention attention;
  nn::Norm after_attention;
  CausalConvolution convolution;
  HalfStep second_half;
  nn::Norm last_norm;
};

Blocks::Blocks(const Binder& layers, const ConformerSettings& settings, const Names& names)
    : reach_(settings.reach), sinusoids_(nn::sinusoids(reach_ + 1, settings.width)) {
  for (int index = 0; index < settings.depth; ++index) {
    const Binder block = layers / index;
    const auto norm = [&](const Name& name) {
      return nn::rms_norm(block / name, settings.width, settings.epsilon);
    };
    blocks_.push_back(std::make_shared<Block>(Block{{block, "", names.half_steps[0], settings},
                                                    norm(names.before_attention),
                                                    {block, settings, names},
                                                    norm(names.after_attention),
                                                    {block, settings},
                                                    {block, "_1", names.half_steps[1], settings},
                                                    norm(names.last_norm)}));
  }
}

Value Blocks::operator()(Value x, const Grids& lengths) const {
  const graph::Segments segments = nn::each_to_its_past(lengths, reach_);
  const int longest = std::ranges::max(lengths).width;
  const Value sinusoids = x.graph->constant(sinusoids_);
  for (const auto& block : blocks_) {
    x = block->first_half(x);
    x = x + block->after_attention(
                block->attention(block->before_attention(x), segments, longest, sinusoids));
    x = block->last_norm(block->second_half(block->convolution(x, lengths)));
  }
  return x;
}

}  // namespace percepta::families::gemma_conformer
