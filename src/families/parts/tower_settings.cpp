#include "families/parts/tower_settings.h"

#include <fmt/ranges.h>

#include <array>
#include <limits>
#include <utility>

#include "base/error.h"
#include "families/parts/processor.h"

namespace percepta::families {
namespace {

constexpr int kMaxDepth = 1024;
constexpr int kMaxHeadWidth = 1024;
constexpr int kMaxPatch = 256;
constexpr int kMaxImageSize = 8192;

std::optional<int> if_positive(int value) {
  return value > 0 ? std::optional(value) : std::nullopt;
}

/// Some checkpoints give a square's side twice.
int read_side(const Settings& settings, std::string_view key, int highest, int fallback) {
  if (!settings.has(key)) return settings.integer(key, 1, highest, if_positive(fallback));
  const std::vector<int> sides = settings.integers(key, 1, highest);
  if (sides.empty() || sides.size() > 2 || sides.front() != sides.back()) {
    settings.reject(key, "it must be the side of a square");
  }
  return sides.front();
}

}  // namespace

nn::TransformerSettings read_transformer(const Source& source, nn::TransformerSettings defaults,
                                         const TowerKeys& keys) {
  const Settings& tower = source.tower;
  nn::TransformerSettings settings = defaults;
  if (source.is_gguf()) defaults.width = defaults.heads = defaults.depth = 0;
  const std::string heads = source.key({"attention.head_count", keys.heads});
  settings.width =
      tower.count(source.key({"embedding_length", keys.width}), if_positive(defaults.width));
  settings.heads = tower.count(heads, if_positive(defaults.heads));
  settings.depth = tower.integer(source.key({"block_count", keys.depth}), 1, kMaxDepth,
                                 if_positive(defaults.depth));
  settings.epsilon = static_cast<float>(
      tower.real(source.key({"attention.layer_norm_epsilon", keys.epsilon}), defaults.epsilon));
  if (source.is_gguf()) {
    // The family knows its activation. A flag that contradicts it stays unread, and so is named.
    source.settings.ignore(settings.activation == Activation::kSilu ? "clip.use_silu"
                                                                    : "clip.use_gelu");
  } else {
    settings.activation = read_activation(tower, keys.activation, defaults.activation);
  }
  if (defaults.own_head_width > 0) {
    settings.own_head_width = tower.integer(source.key({"attention.head_dim", "head_dim"}), 1,
                                            kMaxHeadWidth, defaults.own_head_width);
  } else if (settings.width % settings.heads != 0) {
    tower.reject(heads, fmt::format("it must divide the width, {}", settings.width));
  }
  if (defaults.key_heads > 0) {
    const std::string key = source.key({"attention.head_count_kv", "num_key_value_heads"});
    settings.key_heads = tower.count(key, source.is_gguf() ? settings.heads : defaults.key_heads);
    if (settings.heads % settings.key_heads != 0)
      tower.reject(key, fmt::format("it must divide the {} heads", settings.heads));
  }
  return settings;
}

nn::VitSettings read_vit(const Source& source, nn::VitSettings defaults, const TowerKeys& keys) {
  const Settings& tower = source.tower;
  nn::VitSettings settings = defaults;
  static_cast<nn::TransformerSettings&>(settings) = read_transformer(source, defaults, keys);
  settings.patch = read_side(tower, "patch_size", kMaxPatch, source.is_gguf() ? 0 : defaults.patch);
  if (defaults.image_size == kAnySize) {
    tower.ignore("image_size");  // The format demands a nominal one.
  } else {
    settings.image_size =
        read_side(tower, "image_size", kMaxImageSize, source.is_gguf() ? 0 : defaults.image_size);
    if (settings.image_size < settings.patch) tower.reject("image_size", "it must hold a patch");
  }
  require_integer(tower, "num_channels", kRgb);
  settings.normalization = read_normalization(source, defaults.normalization);
  return settings;
}

nn::VitSettings clip_defaults() {
  nn::VitSettings settings{{.width = 768,
                            .heads = 12,
                            .depth = 12,
                            .epsilon = 1e-5F,
                            .activation = Activation::kQuickGelu},
                           224,
                           32,
                           kClipStatistics};
  settings.patch_bias = Bias::kIfPresent;
  settings.class_tokens = 1;
  settings.pre_norm = true;
  settings.post_norm = false;
  return settings;
}

nn::VitSettings siglip_defaults() {
  return {{.width = 768, .heads = 12, .depth = 12, .activation = Activation::kGeluTanh},
          224,
          16,
          kHalfStatistics};
}

Activation read_activation(const Settings& settings, std::string_view key, Activation fallback) {
  using enum Activation;
  constexpr std::array<std::pair<std::string_view, Activation>, 12> kNames{
      {{"gelu", kGelu},
       {"gelu_python", kGelu},
       {"gelu_pytorch_tanh", kGeluTanh},
       {"gelu_new", kGeluTanh},
       {"gelu_fast", kGeluTanh},
       {"quick_gelu", kQuickGelu},
       {"silu", kSilu},
       {"swish", kSilu},
       {"relu", kRelu},
       {"relu2", kReluSquared},
       {"tanh", kTanh},
       {"linear", kNone}}};
  if (!settings.has(key)) return fallback;
  for (const auto& [name, activation] : kNames) {
    if (settings.text(key) == name) return activation;
  }
  settings.reject(key, "that activation is not implemented");
}

int read_merge_side(const Settings& settings, std::string_view key, int fallback,
                    const nn::VitSettings& tower) {
  const int side = settings.integer(key, 1, 16, fallback);
  if (tower.image_size != kAnySize && tower.grid().width % side != 0) {
    settings.reject(
        key, fmt::format("{} does not divide the grid of {} patches", side, tower.grid().width));
  }
  return side;
}

nn::RotarySettings read_rotary(const Source& source, const nn::TransformerSettings& tower,
                               double base) {
  if (tower.head_width() % 4 != 0) {
    fail(Fault::kModel, "{}: heads of width {} cannot take rotary positions; the file is damaged",
         source.model.name(), tower.head_width());
  }
  const Settings rope = source.tower.section("rope_parameters");
  if (rope.text("rope_type", "default") != "default") require_text(rope, "rope_type", "axial");
  const double in_gguf = source.settings.real("clip.rope.freq_base", base);
  return {.base = rope.real("rope_theta", source.tower.real("rope_theta", in_gguf))};
}

void require_nemo_features(const Settings& extractor, int bins) {
  for (const auto& [key, value] : {std::pair("feature_size", bins),
                                   {"sampling_rate", media::kMelSampleRate},
                                   {"hop_length", media::kHop},
                                   {"n_fft", 512},
                                   {"win_length", 400}})
    require_integer(extractor, key, value);
  require_reals(extractor, "preemphasis", {0.97});
}

void require_reals(const Settings& settings, std::string_view key,
                   const std::vector<double>& implemented) {
  if (settings.has(key) && settings.reals(key) != implemented)
    settings.reject(key, fmt::format("only {} is implemented", fmt::join(implemented, ", ")));
}

void require_absent(const Settings& settings, std::string_view key) {
  if (settings.has(key)) settings.reject(key, "it is not implemented");
}

void require_flag(const Settings& settings, std::string_view key, bool implemented) {
  if (settings.flag(key, implemented) != implemented) {
    settings.reject(key, fmt::format("only {} is implemented", implemented));
  }
}

void require_integer(const Settings& settings, std::string_view key, int implemented) {
  using Any = std::numeric_limits<int>;
  if (settings.integer(key, Any::min(), Any::max(), implemented) != implemented) {
    settings.reject(key, fmt::format("only {} is implemented", implemented));
  }
}

void require_text(const Settings& settings, std::string_view key, std::string_view implemented) {
  if (settings.text(key, implemented) != implemented) {
    settings.reject(key, fmt::format("only \"{}\" is implemented", implemented));
  }
}

}  // namespace percepta::families
