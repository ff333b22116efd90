// Gemma 4 (Google, 2026): a rotary tower of Gemma's own blocks over the whole picture, averaged in
// squares of 3 x 3 patches.
#include "families/parts/gemma4.h"

#include "families/parts/embedding_gemma.h"

#include <cmath>

namespace percepta::families::gemma4 {
namespace {

using gemma4::ClippedLinear;
using nn::Binder;

nn::VitSettings read_settings(const Source& source) {
  const nn::TransformerSettings blocks{
      .width = 768, .heads = 12, .depth = 16, .activation = Activation::kGeluTanh};
  nn::VitSettings settings =
      read_vit(source, {blocks, kAnySize, 16},
               {.epsilon = "rms_norm_eps", .activation = "hidden_activation"});
  require_integer(source.tower, "head_dim", settings.head_width());
  require_integer(source.tower, "num_key_value_heads", settings.heads);
  settings.patch_bias = Bias::kIfPresent;
  settings.patch_is_linear = !source.is_gguf();
  return settings;
}

/// The model itself maps its input from [0, 1] to [−1, 1].
nn::VitSettings with_centred_pixels(nn::VitSettings settings) {
  Normalization& pixels = settings.normalization;
  for (int c = 0; c < kRgb; ++c) {
    pixels.deviation[c] /= 2;
    pixels.mean[c] += pixels.deviation[c];
  }
  return settings;
}

/// Queries or keys, normed and rotated.
class RotaryHeads {
 public:
  RotaryHeads(const Binder& layer, const Binder& norm, const nn::TransformerSettings& settings)
      : projection_(layer, settings.width, settings.width), head_(settings.head_width()) {
    // The file pairs a head's first quarter with its second, and the graph with its third.
    const auto source = [quarter = std::max<int64_t>(head_ / 4, 1)](int64_t i) {
      const int64_t place = i / quarter % 4;
      return i + (place == 1 ? quarter : place == 2 ? -quarter : 0);
    };
    graph::Affine& affine = projection_.linear.affine;
    affine.weight = nn::with_rows(affine.weight, source);
    if (affine.bias != nullptr) affine.bias = nn::with_columns(affine.bias, settings.width, source);
    const Weight gain = nn::with_columns((norm / "weight").vector(head_), head_, source);
    norm_ = nn::Norm({NormKind::kRms, settings.epsilon, gain});
  }

  Value operator()(Value x, const nn::Sequence& sequence) const {
    return rope(norm_.of_parts(projection_(x), head_), sequence.rotations);
  }

 private:
  ClippedLinear projection_;
  int64_t head_;
  nn::Norm norm_;
};

/// Each branch has a norm at both ends.
class Block {
 public:
  Block(const Binder& block, const nn::TransformerSettings& settings, bool is_first)
      : settings_(settings),
        q_(block / Name{"attn_q", "self_attn.q_proj"},
           block / Name{"attn_q_norm", "self_attn.q_norm"}, settings),
        k_(block / Name{"attn_k", "self_attn.k_proj"},
           block / Name{"attn_k_norm", "self_attn.k_norm"}, settings) {
    const int64_t width = settings.width;
    const auto norm = [&](const Name& name) {
      return nn::rms_norm(block / name, width, settings.epsilon);
    };
    before_attention_ = norm({"ln1", "input_layernorm"});
    v_ = {block / Name{"attn_v", "self_attn.v_proj"}, width, width};
    out_ = {block / Name{"attn_out", "self_attn.o_proj"}, width, width};
    after_attention_ = norm({"attn_post_norm", "post_attention_layernorm"});
    before_mlp_ = norm({"ln2", "pre_feedforward_layernorm"});
    up_ = {block / Name{"ffn_up", "mlp.up_proj"}, width};
    gate_ = {block / Name{"ffn_gate", "mlp.gate_proj"}, up_.linear.outputs(), width};
    down_ = {block / Name{"ffn_down", "mlp.down_proj"}, width, up_.linear.outputs()};
    after_mlp_ = norm({"ffn_post_norm", "post_feedforward_layernorm"});
    // These layers are the ones that `nn::Blocks` keeps out of int8.
    out_.linear.affine.needs_16_bits = true;
    for (ClippedLinear* layer : {&v_, &gate_, &up_, &down_})
      layer->linear.affine.needs_16_bits = is_first;
  }

  Value operator()(Value x, const nn::Sequence& sequence) const {
    Value y = before_attention_(x);
    const Value q = q_(y, sequence);
    const Value k = k_(y, sequence);
    const Value v =
        gemma4::gainless_norm(settings_.epsilon).of_parts(v_(y), settings_.head_width());
    x = x + after_attention_(
                out_(attention(q, k, v, settings_.heads, sequence.segments, {.scale = 1})));
    y = before_mlp_(x);
    const Value gate = activate(gate_(y), settings_.activation);
    return x + after_mlp_(down_(gate * up_(y)));
  }

 private:
  nn::TransformerSettings settings_;
  RotaryHeads q_, k_;
  ClippedLinear v_, out_, gate_, up_, down_;
  nn::Norm before_attention_, after_attention_, before_mlp_, after_mlp_;
};

class Gemma4 : public VisionFamily {
 public:
  explicit Gemma4(const Source& source)
      : settings_(read_settings(source)),
        budget_(source, settings_.patch),
        rotary_(read_rotary(source, settings_, 100)),
        embedder_(source, settings_.width, settings_.epsilon) {
    const int64_t width = settings_.width;
    const Binder tower = source.weights / Name{"v", "vision_tower"};
    rotary_.column_first = true;
    patches_ = nn::bind_patches(tower / Name{"patch_embd", "patch_embedder.input_proj"},
                                with_centred_pixels(settings_));
    positions_ = {tower / Name{"position_embd.weight", "patch_embedder.position_embedding_table"},
                  width, gemma4::AxisPositions::Order::kAxisFirst};
    for (int index = 0; index < settings_.depth; ++index)
      blocks_.emplace_back(tower / Name{"blk", "encoder.layers"} / index, settings_, index == 0);
    scale_ = nn::filled(1, width, std::sqrt(static_cast<float>(width)));
    if ((tower / "std_bias").exists()) {
      const Weight standard = (tower / "std_scale").vector(width);
      scale_ = nn::combined(scale_, standard, std::multiplies());
      shift_ = nn::combined((tower / "std_bias").vector(width), standard,
                            [](float bias, float scale) { return -bias * scale; });
    }
    // A GGUF does not say. Of the published models, only E2B and E4B are causal.
    non_causal_ = source.is_gguf() ? embedder_.outputs() != 1536 && embedder_.outputs() != 2560
                                   : source.settings.text("text_config.use_bidirectional_attention",
                                                          "") == "vision";
  }

  Traits traits() const override {
    return gemma4::picture_traits(embedder_.outputs(), non_causal_, budget_);
  }

  void tile(Recipe& recipe, const TokenLimits& limits) const override {
    budget_(recipe, limits, positions_.longest_side() / budget_.patches);
  }

  PieceRows rows_of(const Piece& piece) const override { return {piece.size / budget_.side}; }

  /// A piece has several frames only when they are pooled together.
  Value forward(Graph& graph, Pieces pieces) const override {
    std::vector<Piece> frames;
    for (const Piece& piece : pieces) frames.insert(frames.end(), piece.frames, {piece.size});
    const Grids grids = patches_.grids(frames);
    const Value embedded = patches_(graph, frames);
    if (frames.size() == pieces.size()) return encode(embedded, grids);
    // Taking a few frames at a time keeps a long run of them within a picture's memory.
    constexpr int64_t kFramesAtOnce = 4;
    std::vector<Value> parts;
    graph::Range rows;
    for (auto first = grids.begin(); first != grids.end();) {
      const Grids some(first, first + std::min<int64_t>(kFramesAtOnce, grids.end() - first));
      rows = {rows.end(), 0};
      for (const Size grid : some) rows.size += grid.area();
      parts.push_back(encode(nn::some_rows(embedded, rows), some));
      first += std::ssize(some);
    }
    return nn::stack(parts);
  }

  std::optional<Pooling> bind_pooling(const Source& source) const override {
    return embedding_gemma::bind_pooling(source, *this);
  }

  video::Rule bind_video(const Source& source) const override {
    // A GGUF has only its processor's name to tell the two models apart.
    const std::optional<Settings> of_video = source.model.video_processor();
    const bool is_for_embedding =
        source.is_checkpoint(embedding_gemma::kModelType) ||
        (of_video && of_video->text("video_processor_type", "").starts_with("EmbeddingGemma2"));
    const auto make = is_for_embedding ? video::embedding_gemma2 : video::gemma;
    return make(source, budget_, positions_.longest_side() / budget_.patches);
  }

  void export_to(Export& gguf) const override {
    gguf.begin("gemma4v", settings_, 224);
    gguf.set("projector.scale_factor", budget_.patches);
    gguf.put_patches(patches_);
  }

 private:
  /// [patches, width] -> [cells, the language model's width]
  Value encode(Value embedded, const Grids& grids) const {
    Graph& graph = *embedded.graph;
    const nn::Sequence sequence{nn::each_alone(grids),
                                nn::rotations_after(0, grids, settings_.head_width(), rotary_)};
    Value x = embedded + positions_(graph, grids);
    for (const Block& block : blocks_) x = block(x, sequence);
    x = nn::average_pool(x, grids, grids / budget_.patches) * graph.constant(scale_);
    return embedder_(shift_ != nullptr ? x + graph.constant(shift_) : x);
  }

  nn::VitSettings settings_;
  gemma4::CellBudget budget_;
  nn::RotarySettings rotary_;
  gemma4::Embedder embedder_;
  nn::PatchEmbedding patches_;
  gemma4::AxisPositions positions_;
  std::vector<Block> blocks_;
  Weight scale_;
  Weight shift_;
  bool non_causal_;
};

}  // namespace

extern const Entry kEntry = entry<Gemma4>(
    "gemma4",
    [](const Source& source) {
      return source.declares("gemma4v", "gemma4") ||
             source.declares("gemma4v", embedding_gemma::kModelType);
    },
    gemma4::kPicturesInLlamaCpp);

}  // namespace percepta::families::gemma4
