// Gemma 3n (Google, 2025): MobileNetV5, whose last two stages are fused into 16 x 16 rows. Neither
// format describes the blocks, so they are told by their tensors.
#include <cmath>
#include <functional>

#include "base/error.h"
#include "families/parts/processor.h"
#include "families/parts/tower_settings.h"
#include "nn/convolution.h"

namespace percepta::families::gemma3n {
namespace {

using nn::Binder;
using nn::Maps;
using Layer = std::function<Maps(const Maps&)>;

constexpr float kEpsilon = 1e-6F;
constexpr Activation kGelu = Activation::kGeluTanh;
constexpr Size kGrid = Size::square(16);
constexpr int kStages = 4;

Size kernel_of(const Binder& layer) {
  return Size::square(static_cast<int>(std::min<int64_t>((layer / "weight").axis(-1), 15)));
}

/// A convolution, an RMS norm over the channels, and perhaps an activation.
struct Unit {
  nn::Convolution convolution;
  nn::Norm norm;
  Activation activation;

  Unit(nn::Convolution of_unit, const Binder& gain, Activation after)
      : convolution(std::move(of_unit)),
        norm(nn::rms_norm(gain, convolution.outputs(), kEpsilon)),
        activation(after) {
    convolution.padding = nn::Padding::kSame;
  }

  static Unit dense(const Binder& layer, const Binder& gain, int64_t channels, int stride,
                    Activation after) {
    return {nn::Convolution::dense(layer, channels, kernel_of(layer), stride), gain, after};
  }
  static Unit pointwise(const Binder& unit, int64_t channels, Activation after) {
    return dense(unit / "conv", unit / "bn", channels, 1, after);
  }
  static Unit depthwise(const Binder& layer, const Binder& gain, int64_t channels, int stride,
                        Activation after) {
    return {nn::Convolution::depthwise(layer, channels, kernel_of(layer), stride), gain, after};
  }

  /// In the first layers a picture's detail is still a faint ripple on its brightness, which
  /// rounding would drown and the norms then amplify.
  Unit sensitive_if(bool is_early) && {
    convolution.affine.is_sensitive = is_early;
    return std::move(*this);
  }

  int64_t outputs() const { return convolution.outputs(); }

  Maps operator()(const Maps& x) const {
    const auto [values, sizes] = convolution(x);
    return {activate(norm(values), activation), sizes};
  }
};

/// What a block adds to its input or, with a stride, puts in its place.
struct Branch {
  Layer layer;
  int64_t outputs = 0;
};

Branch chain(std::vector<Unit> units) {
  const int64_t outputs = units.back().outputs();
  return {[units = std::move(units)](Maps x) {
            for (const Unit& unit : units) x = unit(x);
            return x;
          },
          outputs};
}

Branch bind_edge(const Binder& block, int64_t channels, int stride) {
  const Unit expand = Unit::dense(block / "conv_exp", block / "bn1", channels, stride, kGelu)
                          .sensitive_if(stride > 1);
  return chain({expand, Unit::dense(block / "conv_pwl", block / "bn2", expand.outputs(), 1,
                                    Activation::kNone)
                            .sensitive_if(stride > 1)});
}

Branch bind_inverted(const Binder& block, int64_t channels, int stride) {
  std::vector<Unit> units;
  if ((block / "dw_start.conv").has_weight()) {
    units.push_back(Unit::depthwise(block / "dw_start.conv", block / "dw_start.bn", channels, 1,
                                    Activation::kNone));
  }
  const int64_t inner =
      units.emplace_back(Unit::pointwise(block / "pw_exp", channels, kGelu)).outputs();
  if (stride > 1 || (block / "dw_mid.conv").has_weight()) {
    units.push_back(
        Unit::depthwise(block / "dw_mid.conv", block / "dw_mid.bn", inner, stride, kGelu));
  }
  Unit& last = units.emplace_back(Unit::pointwise(block / "pw_proj", inner, Activation::kNone));
  last.norm = last.norm.times((block / "layer_scale.gamma").vector(last.outputs()));
  return chain(std::move(units));
}

/// All the heads share one key and one value, which may come from a map of half the size.
Branch bind_attention(const Binder& block, int64_t channels) {
  const Binder attn = block / "attn";
  const int64_t head_width = (attn / "key.proj.weight").axis(0);
  const int64_t heads = std::max<int64_t>(1, (attn / "query.proj.weight").axis(0) / head_width);
  const auto bind_side = [&](const Binder& side) -> Layer {
    std::optional<Unit> shrink;
    if ((attn / "key.down_conv").has_weight())
      shrink = Unit::depthwise(side / "down_conv", side / "norm", channels, 2, Activation::kNone);
    return [shrink, project = nn::Linear(side / "proj", head_width, channels, Bias::kIfPresent)](
               const Maps& x) {
      const Maps source = shrink ? (*shrink)(x) : x;
      return Maps{project(source.values), source.sizes};
    };
  };
  const nn::Linear out =
      nn::Linear(attn / "output.proj", channels, heads * head_width, Bias::kIfPresent)
          .times((block / "layer_scale.gamma").vector(channels));
  return {[norm = nn::rms_norm(block / "norm", channels, kEpsilon),
           query = nn::Linear(attn / "query.proj", heads * head_width, channels, Bias::kIfPresent),
           key = bind_side(attn / "key"), value = bind_side(attn / "value"), out,
           heads](const Maps& x) {
            const Maps normed{norm(x.values), x.sizes};
            const Maps keys = key(normed);
            const Value mixed =
                attention(query(normed.values), keys.values, value(normed).values,
                          static_cast<int>(heads), nn::each_to_its_own(x.sizes, keys.sizes));
            return Maps{out(mixed), x.sizes};
          },
          channels};
}

/// Its first block halves the map, and the others add to it.
class Stage {
 public:
  Stage(const Source& source, const Binder& blocks, int64_t channels) : outputs_(channels) {
    for (int index = 0;; ++index) {
      const Binder block = blocks / index;
      const int stride = index == 0 ? 2 : 1;
      Branch branch;
      if ((block / "conv_exp").has_weight()) {
        branch = bind_edge(block, outputs_, stride);
      } else if (index == 0 || (block / "pw_exp.conv").has_weight() ||
                 (block / "pw_proj.conv").has_weight()) {
        branch = bind_inverted(block, outputs_, stride);
      } else if ((block / "layer_scale.gamma").exists()) {
        branch = bind_attention(block, outputs_);
      } else {
        return;
      }
      if (index > 0 && branch.outputs != outputs_) {
        fail(Fault::kModel,
             "{}: a residual block turns {} channels into {}; download or convert it again",
             source.model.name(), outputs_, branch.outputs);
      }
      outputs_ = branch.outputs;
      layers_.push_back(branch.layer);
    }
  }

  int64_t outputs() const { return outputs_; }

  Maps operator()(const Maps& input) const {
    Maps x = layers_.front()(input);
    for (const Layer& layer : std::span(layers_).subspan(1)) x.values = x.values + layer(x).values;
    return x;
  }

 private:
  int64_t outputs_;
  std::vector<Layer> layers_;
};

int read_side(const Source& source) {
  const Settings settings = source.is_gguf() ? source.tower : source.processor();
  const std::string key = source.key({"image_size", "size.height"});
  const int side = settings.integer(key, 1, 4096, 768);
  if (side % 256 != 0) settings.reject(key, "it must be a multiple of 256");
  require_integer(settings, "size.width", side);
  return side;
}

class Gemma3n : public VisionFamily {
 public:
  explicit Gemma3n(const Source& source)
      : Gemma3n(source, source.weights / Name{"v", "vision_tower.timm_model"}) {}

  Traits traits() const override {
    return {projection_.outputs(),
            "<image_soft_token>",
            {"\n\n<start_of_image>", "<end_of_image>\n\n"}};
  }
  void tile(Recipe& recipe, const TokenLimits& /*limits*/) const override { framing_(recipe); }
  PieceRows rows_of(const Piece& /*piece*/) const override { return {kGrid}; }

  Value forward(Graph& graph, Pieces pieces) const override {
    const Grids sizes = nn::sizes_of(pieces);
    Maps fine = stem_({graph.patches({sizes, 1, normalization_}), sizes});
    for (const Stage& stage : std::span(stages_).first(kStages - 1)) fine = stage(fine);
    const Maps coarse = stages_.back()(fine);
    const Maps both{
        join(std::array{fine.values, nn::enlarge(coarse.values, coarse.sizes, fine.sizes)}),
        fine.sizes};
    const Value fused =
        fusion_norm_(nn::average_pool(fusion_.layer(both).values, fine.sizes, kGrid));
    return norm(projection_(embedder_norm_(fused)), {NormKind::kRms, kEpsilon});
  }

  void export_to(Export& gguf) const override {
    // llama.cpp demands the sizes of a ViT, and takes the patch size for the side over the rows.
    const int side = framing_.stretch.value().width;
    const nn::TransformerSettings nominal{static_cast<int>(fusion_.outputs), 1, 1, kEpsilon, kGelu};
    gguf.begin("gemma3nv", {nominal, side, side / static_cast<int>(kGrid.area()), normalization_});
    for (const char* name : {"conv_stem.conv.bias", "layer_scale.gamma"}) {
      gguf.edit(name,
                [](Export::Tensor& vector) { vector.shape = {1, vector.values->size(), 1, 1}; });
    }
  }

 private:
  Gemma3n(const Source& source, const Binder& tower)
      : framing_(Framing::stretched(read_side(source), read_filter(source, Filter::kBilinear))),
        normalization_(read_normalization(source, {})),
        stem_(Unit::dense(tower / "conv_stem.conv", tower / "conv_stem.bn", kRgb, 2, kGelu)
                  .sensitive_if(true)) {
    for (int index = 0; index < kStages; ++index) {
      stages_.push_back({source, tower / Name{"blk", "blocks"} / index,
                         index == 0 ? stem_.outputs() : stages_.back().outputs()});
    }
    const Unit expand = Unit::pointwise(tower / "msfa.ffn.pw_exp",
                                        stages_[2].outputs() + stages_[3].outputs(), kGelu);
    fusion_ = chain(
        {expand, Unit::pointwise(tower / "msfa.ffn.pw_proj", expand.outputs(), Activation::kNone)});
    const int64_t width = fusion_.outputs;
    fusion_norm_ = nn::rms_norm(tower / "msfa.norm", width, kEpsilon)
                       .times(nn::filled(1, 1, std::sqrt(static_cast<float>(width))));
    const Binder embedder = source.weights / Name{"mm", "embed_vision"};
    embedder_norm_ =
        nn::rms_norm(embedder / Name{"soft_emb_norm", "soft_embedding_norm"}, width, kEpsilon);
    projection_ = {embedder / Name{"input_projection", "embedding_projection"}, width,
                   Bias::kIfPresent};
    // These embed special tokens, for the language model.
    (embedder / "embedding").ignore();
    (embedder / Name{"hard_emb_norm", "hard_embedding_norm"}).ignore();
    // The format demands the sizes of a ViT.
    for (const char* key :
         {"attention.head_count", "attention.layer_norm_epsilon", "block_count", "patch_size"})
      source.tower.ignore(key);
    source.settings.ignore("clip.use_gelu");
  }

  Framing framing_;
  Normalization normalization_;
  Unit stem_;
  std::vector<Stage> stages_;
  Branch fusion_;
  nn::Norm fusion_norm_;
  nn::Norm embedder_norm_;
  nn::Linear projection_;
};

}  // namespace

extern const Entry kEntry = entry<Gemma3n>("gemma3n", [](const Source& source) {
  // A config may leave out the section of a tower that has the class's defaults.
  return source.declares("gemma3nv", "gemma3n") ||
         (source.is_checkpoint("gemma3n") &&
          (source.weights / "embed_vision.embedding_projection").has_weight());
});

}  // namespace percepta::families::gemma3n
