// LFM3-VL (Liquid AI, 2026): Qwen's patches and merger around blocks of which most have a gated
// convolution in place of attention.
#include <variant>

#include "families/parts/qwen_vl.h"
#include "nn/convolution.h"

namespace percepta::families::lfm3_vl {
namespace {

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{.width = 1024,
                                       .heads = 16,
                                       .depth = 14,
                                       .epsilon = 1e-5F,
                                       .activation = Activation::kSilu,
                                       .norm = NormKind::kRms,
                                       .gated = true,
                                       .qk_norm = nn::QkNorm::kEachHead,
                                       .attention_bias = Bias::kIfPresent,
                                       .mlp_bias = Bias::kIfPresent,
                                       .key_heads = 8};
  nn::VitSettings settings = read_vit(
      source, {blocks, kAnySize, 16, kHalfStatistics, Bias::kIfPresent}, {.epsilon = "norm_eps"});
  settings.rotary = read_rotary(source, settings, 1e6);
  return settings;
}

nn::BlockNames block_names() {
  nn::BlockNames names = nn::clip_block_names();
  names.norm1 = "operator_norm";
  names.q_norm = "self_attn.q_layernorm";
  names.k_norm = "self_attn.k_layernorm";
  names.norm2 = "ffn_norm";
  names.gate = "feed_forward.w1";
  names.up = "feed_forward.w3";
  names.down = "feed_forward.w2";
  return names;
}

class GatedConvolution {
 public:
  static nn::Binder input_of(const nn::Binder& block) {
    return block / Name{"conv2d_in_proj", "conv.in_proj"};
  }

  GatedConvolution(const nn::Binder& block, int64_t width)
      : thirds_(input_of(block), 3 * width, width, Bias::kIfPresent),
        out_(block / Name{"conv2d_out_proj", "conv.out_proj"}, width, width, Bias::kIfPresent) {
    const nn::Binder kernel = block / Name{"conv2d_spatial", "conv.spatial_conv"};
    depthwise_ = nn::Convolution::depthwise(kernel, width, Size::square(nn::odd_taps_of(kernel)));
  }

  Value operator()(Value x, const Grids& grids) const {
    const int64_t width = x.columns();
    const Value thirds = thirds_(x);
    const Value gated = slice(thirds, 0, width) * slice(thirds, 2 * width, width);
    return out_(depthwise_({gated, grids}).values * slice(thirds, width, width));
  }

 private:
  nn::Linear thirds_;
  nn::Convolution depthwise_;
  nn::Linear out_;
};

class HybridBlock {
 public:
  HybridBlock(const nn::BlockBinder& block, const nn::TransformerSettings& settings)
      : norm1_(nn::rms_norm(block / &nn::BlockNames::norm1, settings.width, settings.epsilon)),
        mixer_(GatedConvolution::input_of(block.block).has_weight()
                   ? Mixer(GatedConvolution(block.block, settings.width))
                   : Mixer(nn::SelfAttention(block, settings))),
        norm2_(nn::rms_norm(block / &nn::BlockNames::norm2, settings.width, settings.epsilon)),
        mlp_(nn::bind_mlp(block, settings)) {}

  Value operator()(Value x, const Grids& grids, const nn::Sequence& sequence) const {
    const auto* attention = std::get_if<nn::SelfAttention>(&mixer_);
    x = x + (attention != nullptr ? (*attention)(norm1_(x), sequence)
                                  : std::get<GatedConvolution>(mixer_)(norm1_(x), grids));
    return x + mlp_(norm2_(x));
  }

 private:
  using Mixer = std::variant<GatedConvolution, nn::SelfAttention>;

  nn::Norm norm1_;
  Mixer mixer_;
  nn::Norm norm2_;
  nn::Mlp mlp_;
};

class Lfm3Vl : public VisionFamily {
 public:
  explicit Lfm3Vl(const Source& source)
      : settings_(read_settings(source)),
        cells_(source, settings_, Filter::kBicubic),
        area_rule_(source, cells_.side, {64, 16384}) {
    const nn::Binder tower = source.weights / Name{"v", "vision_tower"};
    patches_ = {tower / Name{"patch_embd", "patchifier"}, settings_};
    patch_norm_ = nn::rms_norm(tower / "embedding_norm", settings_.width, settings_.epsilon);
    for (int index = 0; index < settings_.depth; ++index) {
      blocks_.emplace_back(
          nn::BlockBinder{tower / Name{"blk", "layers"} / index, block_names(), {}}, settings_);
    }
    const nn::Binder projector = source.weights / Name{"mm", "multi_modal_projector"};
    merger_ = {
        {projector / Name{"input_norm", "layer_norm"}, settings_.width,
         static_cast<float>(source.settings.real("projector_layer_norm_eps", 1e-6))},
        nn::Mlp::plain(projector / Name{"0", "linear_1"}, projector / Name{"2", "linear_2"},
                       cells_.merged_width,
                       read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
                       Bias::kIfPresent),
        cells_.merge};
  }

  Traits traits() const override {
    return {.width = merger_.mlp.outputs(),
            .placeholder = "<|image_pad|>",
            .markers = kQwenMarkers,
            .limits = AreaRule::kSupport};
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    cells_.stretch(recipe, area_rule_(recipe.picture(), limits));
  }
  PieceRows rows_of(const Piece& piece) const override { return cells_.rows_of(piece); }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids grids = patches_.grids(pieces);
    const nn::Sequence sequence = settings_.sequence(grids);
    Value x = patch_norm_(patches_(graph, pieces));
    for (const HybridBlock& block : blocks_) x = block(x, grids, sequence);
    return merger_(x, grids);
  }

  void export_to(Export& gguf) const override {
    constexpr int kNominalSize = 512;
    gguf.begin("lfm3vl", settings_, kNominalSize);
    gguf.set("spatial_merge_size", cells_.merge);
    gguf.set("image_resize_algo", name_of(cells_.filter));
    area_rule_.export_to(gguf);
    gguf.split_frames(settings_.patch);
  }

 private:
  nn::VitSettings settings_;
  Cells cells_;
  AreaRule area_rule_;
  nn::TwoFramePatches patches_;
  nn::Norm patch_norm_;
  std::vector<HybridBlock> blocks_;
  QwenMerger merger_;
};

}  // namespace

extern const Entry kEntry = entry<Lfm3Vl>(
    "lfm3-vl", [](const Source& source) { return source.declares("lfm3vl", "lfm3_vl"); },
    {.most_rows = 4096});

}  // namespace percepta::families::lfm3_vl
