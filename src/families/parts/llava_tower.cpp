#include "families/parts/llava_tower.h"

#include <algorithm>

#include "families/parts/tower_settings.h"

namespace percepta::families {
namespace {

nn::VitSettings read_llava_settings(const Source& source) {
  const bool is_clip = LlavaTower::is_clip(source);
  nn::VitSettings defaults = is_clip ? clip_defaults() : siglip_defaults();
  // For SigLIP the flag is wrong: the converter knew only the exact name "gelu".
  if (is_clip && source.settings.flag("clip.use_gelu", false))
    defaults.activation = Activation::kGelu;
  if (!source.is_gguf()) {
    const std::string_view key = "vision_feature_select_strategy";
    if (source.settings.text(key, "default") != (is_clip ? "default" : "full")) {
      source.settings.reject(key, "only features of exactly the patches are implemented");
    }
  }
  nn::VitSettings settings = read_vit(source, defaults);
  settings.post_norm = source.is_gguf() && !source.tower.has("feature_layer") &&
                       (source.weights / "v.post_ln").has_weight();
  return settings;
}

std::vector<int> read_states(const Source& source, int depth) {
  const Settings& settings = source.is_gguf() ? source.tower : source.settings;
  const std::string key = source.key({"feature_layer", "vision_feature_layer"});
  // The converter has already dropped the block that LLaVA does not use.
  if (!settings.has(key)) return {source.is_gguf() ? depth : depth - 1};
  std::vector<int> states = settings.integers(key, -depth - 1, depth);
  if (states.empty()) settings.reject(key, "it must name a layer");
  for (int& state : states) state += state < 0 ? depth + 1 : 0;
  return states;
}

bool is_moondream(const Source& source) {
  return source.is_projector("mlp") && LlavaTower::is_siglip(source) &&
         source.settings.text("general.name", "").find("moondream") != std::string::npos;
}

/// moondream2's converter writes the last block twice, since llama.cpp leaves a LLaVA's last out.
bool repeats_last_block(const Source& source, int depth) {
  if (!source.is_gguf() || source.tower.has("feature_layer") || LlavaTower::is_clip(source))
    return false;
  const auto start_of = [&](int block) {
    const formats::Tensor* tensor =
        source.model.find_tensor(fmt::format("v.blk.{}.attn_out.weight", block));
    const bool is_readable = tensor != nullptr && tensor->encoding != nullptr;
    std::vector<float> values(is_readable ? std::min<int64_t>(tensor->size(), 256) : 0);
    if (is_readable) tensor->read(0, std::ssize(values), values.data());
    return values;
  };
  const std::vector<float> last = start_of(depth - 1);
  return !last.empty() && last == start_of(depth - 2);
}

nn::Binder scope_of(const Source& source) {
  return source.weights / Name{"v", "vision_tower.vision_model"};
}

nn::VitSettings up_to(int depth, nn::VitSettings settings) {
  settings.depth = depth;
  return settings;
}

}  // namespace

bool LlavaTower::is_clip(const Source& source) {
  if (source.is_gguf()) return (source.weights / "v.class_embd").exists();
  return source.tower.text("model_type", "clip_vision_model") == "clip_vision_model";
}

bool LlavaTower::is_siglip(const Source& source) {
  return source.is_gguf() ? !is_clip(source)
                          : source.tower.text("model_type", "") == "siglip_vision_model";
}

LlavaTower::LlavaTower(const Source& source) : LlavaTower(source, read_llava_settings(source)) {}

LlavaTower::LlavaTower(const Source& source, const nn::VitSettings& settings)
    : states_(read_states(source, settings.depth)),
      tower_(scope_of(source), up_to(std::ranges::max(states_), settings)) {
  // The copy is still bound, since the fingerprint counts it.
  if (repeats_last_block(source, settings.depth)) {
    tower_.blocks.pop_back();
    states_ = {settings.depth - 1};
  }
  // Nothing after the last chosen state is computed.
  const nn::Binder tower = scope_of(source);
  for (int block = tower_.settings.depth; block < settings.depth; ++block)
    (tower / Name{"blk", "encoder.layers"} / block).ignore();
  (tower / Name{"post_ln", "post_layernorm"}).ignore();
  // The converter copies these from configs that do not use them.
  source.tower.ignore("image_crop_resolution");
  source.tower.ignore("image_split_resolution");
}

Value LlavaTower::operator()(Graph& graph, Pieces pieces) const {
  const nn::Sequence sequence = tower_.sequence(grids(pieces));
  std::vector<Value> chosen(states_.size());
  Value x = tower_.embed(graph, pieces);
  for (int state = 0; state <= std::ssize(tower_.blocks); ++state) {
    if (state > 0) x = tower_.blocks[state - 1](x, sequence);
    for (size_t i = 0; i < states_.size(); ++i) {
      if (states_[i] != state) continue;
      chosen[i] =
          nn::drop_leading(tower_.post_norm(x), grids(pieces), tower_.settings.class_tokens);
    }
  }
  return chosen.size() == 1 ? chosen.front() : join(chosen);
}

void LlavaTower::export_to(Export& gguf) const {
  gguf.begin("mlp", settings());
  gguf.keys().set("clip.has_llava_projector", true);
  if (states_.size() > 1) gguf.set("feature_layer", states_);
}

Framing read_llava_framing(const Source& source, const LlavaTower& tower) {
  const nn::VitSettings& settings = tower.settings();
  source.tower.ignore("mm_patch_merge_type");  // There are no tiles to merge.
  const char* const usual = is_moondream(source) ? "square" : "pad";
  const bool pads = source.is_gguf() ? source.tower.text("image_aspect_ratio", usual) == "pad"
                                     : source.processor().flag("do_pad", false);
  if (pads) return read_framing(source, Framing::padded(settings), settings);
  return read_framing(source,
                      LlavaTower::is_clip(source)
                          ? Framing::cropped(settings.image_size)
                          : Framing::stretched(settings.image_size, Filter::kBicubic),
                      settings);
}

nn::Mlp bind_llava_projector(const Source& source, int64_t inputs) {
  const nn::Binder projector = source.weights / Name{"mm", "multi_modal_projector"};
  return nn::Mlp::plain(
      projector / Name{"0", "linear_1"}, projector / Name{"2", "linear_2"}, inputs,
      read_activation(source.settings, "projector_hidden_act", Activation::kGelu),
      source.settings.flag("multimodal_projector_bias", true) ? Bias::kRequired : Bias::kIfPresent);
}

}  // namespace percepta::families
