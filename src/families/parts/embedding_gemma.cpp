#include "families/parts/embedding_gemma.h"

#include <cmath>
#include <map>

#include "families/parts/gemma4.h"
#include "nn/weights.h"

namespace percepta::families::embedding_gemma {
namespace {

const nn::BlockNames& layer_names() {
  static const nn::BlockNames kNames = [] {
    nn::BlockNames names = nn::llama_block_names();
    names.q_norm = "self_attn.q_norm";
    names.k_norm = "self_attn.k_norm";
    return names;
  }();
  return kNames;
}

/// The layers that see everything have wider heads, and fewer for keys and values.
nn::TransformerSettings with_own_heads(const nn::Binder& layer, nn::TransformerSettings settings) {
  constexpr int64_t kWidestHead = 1024;
  const int64_t head =
      std::clamp<int64_t>((layer / "self_attn.q_norm.weight").axis(0) / 2 * 2, 2, kWidestHead);
  const int64_t key_heads = (layer / "self_attn.k_proj.weight").axis(0) / head;
  settings.own_head_width = static_cast<int>(head);
  // Binding names the tensors that do not fit these sizes.
  settings.key_heads =
      key_heads > 0 && settings.heads % key_heads == 0 ? static_cast<int>(key_heads) : 1;
  return settings;
}

double read_base(const Settings& text, const std::string& kind, double usual) {
  const Settings rope = text.section("rope_parameters").section(kind);
  require_text(rope, "rope_type", "default");
  return rope.real("rope_theta", usual);
}

/// A sequence that fits the window gets no band, so that the faster kernels can take it.
graph::Segments within_window(const Grids& lengths, int window) {
  std::vector<graph::Segment> segments = *nn::each_alone(lengths);
  for (graph::Segment& segment : segments) {
    if (segment.keys.size > window + 1) segment.band = {window, window};
  }
  return std::make_shared<const std::vector<graph::Segment>>(std::move(segments));
}

/// The rows of the markers around a tower's rows, in the order of their table.
enum Marker { kStartOfText, kEndOfText, kStartOfRows, kEndOfRows, kMarkers };

Weight bind_markers(const Source& source, int64_t width) {
  const bool is_sound = source.kind == TowerKind::kAudio;
  const auto row = [&](const char* key) {
    return token_table(source).row(source.settings.integer(key, 0, 1 << 30), width);
  };
  return nn::stacked({row("text_config.bos_token_id"), row("text_config.eos_token_id"),
                      row(is_sound ? "boa_token_id" : "boi_token_id"),
                      row(is_sound ? "eoa_token_index" : "eoi_token_id")});
}

}  // namespace

Encoder::Layer::Layer(const nn::Binder& layer, nn::TransformerSettings settings,
                      const nn::Linear& own_input, bool slides)
    : is_sliding(slides),
      sizes(with_own_heads(layer, settings)),
      attention({layer, layer_names(), layer_names()}, sizes),
      mlp(nn::bind_mlp({layer, layer_names(), layer_names()}, sizes)),
      input(own_input),
      input_gate(layer / "ple_block.per_layer_input_gate", input.outputs(), sizes.width,
                 Bias::kIfPresent),
      input_out(layer / "ple_block.per_layer_projection", sizes.width, input.outputs(),
                Bias::kIfPresent) {
  const auto norm = [&](const char* name) {
    return nn::rms_norm(layer / name, sizes.width, sizes.epsilon);
  };
  before_attention = norm("input_layernorm");
  after_attention = norm("post_attention_layernorm");
  before_mlp = norm("pre_feedforward_layernorm");
  after_mlp = norm("post_feedforward_layernorm");
  after_input = norm("ple_block.post_per_layer_input_norm");
  scale =
      nn::with_columns((layer / "layer_scalar").vector(1), sizes.width, [](int64_t) { return 0; });
}

Encoder::Encoder(const Source& source) {
  const Settings text = source.settings.section("text_config");
  const nn::TransformerSettings settings =
      read_transformer(source.with_tower(text),
                       {.width = 512,
                        .heads = 4,
                        .depth = 24,
                        .activation = Activation::kGeluTanh,
                        .norm = NormKind::kRms,
                        .gated = true,
                        .qk_norm = nn::QkNorm::kEachHead,
                        .attention_bias = Bias::kIfPresent,
                        .mlp_bias = Bias::kIfPresent,
                        .own_head_width = 256},
                       {.epsilon = "rms_norm_eps", .activation = "hidden_activation"});
  width_ = settings.width;
  window_ = text.count("sliding_window");
  sliding_base_ = read_base(text, "sliding_attention", 1e4);
  full_base_ = read_base(text, "full_attention", 1e6);
  const float root = std::sqrt(static_cast<float>(width_));
  embedding_scale_ = nn::filled(1, width_, root);

  // Each layer also gets an input of its own, which is projected from the embeddings.
  const nn::Binder model = source.weights / "language_model";
  const int64_t own_width = text.count("hidden_size_per_layer_input");
  const nn::Linear inputs(model / "ple.per_layer_model_projection", settings.depth * own_width,
                          width_, Bias::kIfPresent);
  input_norm_ = nn::rms_norm(model / "ple.per_layer_projection_norm", own_width, settings.epsilon);
  for (int index = 0; index < settings.depth; ++index) {
    const std::string key = fmt::format("layer_types.{}", index);
    const bool slides = text.text(key) == "sliding_attention";
    if (!slides) require_text(text, key, "full_attention");
    layers_.emplace_back(
        model / "layers" / index, settings,
        inputs.part({index * own_width, own_width}).times(nn::filled(1, 1, 1 / root)), slides);
  }
  last_norm_ = nn::rms_norm(model / "norm", width_, settings.epsilon);
  projection_ = {model / "embedding_projection", width_, Bias::kIfPresent};
}

std::shared_ptr<const Encoder> Encoder::bind(const Source& source) {
  return source.shared(Encoder(source));
}

Value Encoder::scaled(Value embeddings) const {
  return embeddings * embeddings.graph->constant(embedding_scale_);
}

Value Encoder::attend(const Layer& layer, Value x, const nn::Sequence& sequence) const {
  const nn::SelfAttention& parts = layer.attention;
  const int64_t head = layer.sizes.head_width();
  const auto [q, k, v] = parts.split(parts.qkv(x));
  return parts.out(attention(rope(parts.q_norm.of_parts(q, head), sequence.rotations),
                             rope(parts.k_norm.of_parts(k, head), sequence.rotations),
                             gemma4::gainless_norm(layer.sizes.epsilon).of_parts(v, head),
                             parts.heads, sequence.segments, {.scale = 1}));
}

Value Encoder::operator()(Value embeddings, const Grids& lengths) const {
  std::map<std::pair<bool, int>, nn::Sequence> sequences;
  Value x = embeddings;
  for (const Layer& layer : layers_) {
    const int head = layer.sizes.head_width();
    nn::Sequence& sequence = sequences[{layer.is_sliding, head}];
    if (sequence.segments == nullptr) {
      sequence = {layer.is_sliding ? within_window(lengths, window_) : nn::each_alone(lengths),
                  nn::rotations_along(lengths, head, head / 2,
                                      layer.is_sliding ? sliding_base_ : full_base_)};
    }
    x = x + layer.after_attention(attend(layer, layer.before_attention(x), sequence));
    x = x + layer.after_mlp(layer.mlp(layer.before_mlp(x)));
    const Value gate = activate(layer.input_gate(x), layer.sizes.activation);
    x = x + layer.after_input(layer.input_out(gate * input_norm_(layer.input(embeddings))));
    x = x * x.graph->constant(layer.scale);
  }
  return projection_(last_norm_(x));
}

nn::Binder token_table(const Source& source) {
  return source.weights / "language_model.embed_tokens.weight";
}

Value mean_of_each(Value rows, const Grids& lengths) {
  return nn::average_pool(rows, lengths, Size{1, 1});
}

std::vector<int64_t> shorter_widths(int64_t width) {
  std::vector<int64_t> widths{128, 256, 512};
  std::erase_if(widths, [&](int64_t shorter) { return shorter >= width; });
  return widths;
}

std::optional<Pooling> bind_pooling(const Source& source, const Network& tower) {
  if (!source.is_checkpoint(kModelType)) return std::nullopt;
  const std::shared_ptr<const Encoder> encoder = Encoder::bind(source);
  const Weight markers = bind_markers(source, encoder->width());
  if (tower.traits().width != encoder->width())
    source.settings.reject("text_config.hidden_size",
                           "the vision and audio rows must have this width too");
  const auto apply = [=, &tower](Value rows, Pieces pieces) {
    // Each piece becomes a text in which the rows of each frame lie between two markers.
    std::vector<int32_t> order;
    Grids lengths;
    int32_t next = kMarkers;
    for (const Piece& piece : pieces) {
      const size_t first = order.size();
      order.push_back(kStartOfText);
      for (int frame = 0; frame < piece.frames; ++frame) {
        order.push_back(kStartOfRows);
        for (int64_t row = tower.rows_of(piece).count(); row > 0; --row) order.push_back(next++);
        order.push_back(kEndOfRows);
      }
      order.push_back(kEndOfText);
      lengths.push_back({static_cast<int>(order.size() - first), 1});
    }
    const std::array sources{encoder->scaled(rows.graph->constant(markers)), rows};
    return mean_of_each((*encoder)(gather(sources, std::move(order)), lengths), lengths);
  };
  return Pooling{encoder->outputs(), apply, shorter_widths(encoder->outputs())};
}

}  // namespace percepta::families::embedding_gemma
