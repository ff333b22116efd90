#include "families/importers/timm.h"

#include <algorithm>
#include <cmath>
#include <regex>

#include "families/parts/tower_settings.h"

namespace percepta::families {
namespace {

using formats::Settings;

struct NamedSize {
  std::string_view name;
  int width;
  int depth;
  int heads;
};

constexpr std::array<NamedSize, 9> kNamedSizes{{{"tiny", 192, 12, 3},
                                                {"small", 384, 12, 6},
                                                {"base", 768, 12, 12},
                                                {"large", 1024, 24, 16},
                                                {"so400m", 1152, 27, 16},
                                                {"huge", 1280, 32, 16},
                                                {"giant", 1408, 40, 16},
                                                {"giantopt", 1536, 40, 16},
                                                {"gigantic", 1664, 48, 16}}};

/// timm gives GELU's approximation only to the architectures that it added for SigLIP 2.
bool has_tanh_gelu(std::string_view name) {
  constexpr std::array kStarts{"vit_base_patch32_siglip", "vit_large_patch16_siglip_512",
                               "vit_so400m_patch16_siglip", "vit_giantopt_patch16_siglip"};
  return std::ranges::any_of(kStarts, [&](const char* start) { return name.starts_with(start); });
}

/// These either are read, follow from the tensors or matter only in training.
constexpr auto kTimmArguments = std::to_array<std::string_view>(
    {"patch_size", "embed_dim", "depth", "num_heads", "act_layer", "mlp_ratio", "img_size",
     "in_chans", "num_classes", "global_pool", "dynamic_img_size", "drop_rate", "drop_path_rate",
     "pos_drop_rate", "patch_drop_rate", "proj_drop_rate", "attn_drop_rate"});

void take_timm_vit(const formats::Model& model, Translation& translation) {
  translation.take_tensors(model,
                           {{"cls_token", "vit.embeddings.cls_token"},
                            {"pos_embed", "vit.embeddings.position_embeddings"},
                            {"patch_embed.proj.", "vit.embeddings.patch_embeddings.projection."},
                            {"blocks.", "vit.encoder.layer."},
                            {"norm.", "vit.layernorm."},
                            {"head.", "classifier."},
                            {"", "vit."},
                            {".norm1.", ".layernorm_before."},
                            {".attn.qkv.", ".attn_qkv."},
                            {".attn.proj.", ".attention.output.dense."},
                            {".norm2.", ".layernorm_after."},
                            {".mlp.fc1.", ".intermediate.dense."},
                            {".mlp.fc2.", ".output.dense."}});
}

}  // namespace

TimmTower read_timm_tower(const Settings& settings, std::string_view name_key,
                          std::string_view arguments_key) {
  constexpr size_t kLongestName = 64;
  // A tag for the weights may follow the name, after a dot.
  const std::string whole = settings.text(name_key);
  const std::string name = whole.substr(0, std::min(whole.find('.'), kLongestName));
  std::smatch parts;
  std::regex_match(name, parts,
                   std::regex(R"((?:vit|deit)_([a-z0-9]+)_patch(\d\d?)(_siglip)?_\d+)"));
  const auto* const size = std::ranges::find(kNamedSizes, parts.str(1), &NamedSize::name);
  if (size == kNamedSizes.end()) {
    settings.reject(
        name_key,
        "of timm's architectures only the plain ViTs and SigLIP's are implemented, such "
        "as vit_base_patch16_224 and vit_base_patch16_siglip_224");
  }
  require_known_keys(settings, arguments_key, kTimmArguments);
  const Settings arguments = settings.section(arguments_key);
  const bool is_siglip = parts[3].matched;
  require_text(arguments, "global_pool", is_siglip ? "map" : "token");
  const std::string activation =
      arguments.text("act_layer", has_tanh_gelu(name) ? "gelu_tanh" : "gelu");
  return {is_siglip,
          {{"hidden_size", arguments.count("embed_dim", size->width)},
           {"num_hidden_layers", arguments.count("depth", size->depth)},
           {"num_attention_heads", arguments.count("num_heads", size->heads)},
           {"patch_size", arguments.count("patch_size", std::stoi(parts.str(2)))},
           {"layer_norm_eps", 1e-6},
           {"hidden_act", activation == "gelu_tanh" ? "gelu_pytorch_tanh" : activation}}};
}

void take_timm_siglip(const formats::Model& model, const std::string& prefix,
                      Translation& translation) {
  const std::string classifier = prefix + "head.";
  translation.take_tensors(model, {{classifier, "classifier."},
                                   {prefix, "vision_model."},
                                   {".pos_embed", ".embeddings.position_embedding.weight"},
                                   {".patch_embed.proj.", ".embeddings.patch_embedding."},
                                   {".blocks.", ".encoder.layers."},
                                   {".norm1.", ".layer_norm1."},
                                   {".attn.qkv.", ".attn_qkv."},
                                   {".attn.proj.", ".self_attn.out_proj."},
                                   {".norm2.", ".layer_norm2."},
                                   {".attn_pool.latent", ".head.probe"},
                                   {".attn_pool.proj.", ".head.attention.out_proj."},
                                   {".attn_pool.norm.", ".head.layernorm."},
                                   {".attn_pool.", ".head."},
                                   {".norm.", ".post_layernorm."}});
  for (const std::string part : {"weight", "bias"}) {
    translation.stack("vision_model.head.q." + part, "vision_model.head.kv." + part,
                      "vision_model.head.attention.in_proj_" + part);
  }
}

std::optional<formats::Model> from_timm(const formats::Model& model) {
  const Settings& settings = model.settings();
  if (model.is_gguf() || settings.has("model_type") || !settings.has("architecture"))
    return std::nullopt;
  const TimmTower tower = read_timm_tower(settings, "architecture", "model_args");
  require_text(settings, "global_pool", tower.is_siglip ? "map" : "token");
  // Older files have these settings beside the architecture.
  const Settings data =
      settings.has("pretrained_cfg") ? settings.section("pretrained_cfg") : settings;
  const std::vector<int> input = data.integers("input_size", 1, Settings::kMaxCount);
  if (input.size() != 3 || input[0] != kRgb || input[1] != input[2])
    data.reject("input_size", "only squares of three channels are implemented");
  const std::string mode = data.text("crop_mode", "center");
  if (mode != "center" && mode != "squash")
    data.reject("crop_mode", "only center and squash are implemented");
  const double kept = data.real("crop_pct", 0.875);
  if (kept < 0.1 || kept > 1) data.reject("crop_pct", "only 0.1 to 1 are implemented");
  for (const char* key : {"mean", "std"}) data.reals(key);  // Each model must state its own.

  const int side = input[1];
  Translation translation{
      tower.config,
      processor_for({side, static_cast<int>(std::floor(side / kept)), mode == "squash"}, data)};
  translation.config["model_type"] = tower.is_siglip ? "siglip_vision_model" : "vit";
  translation.config["image_size"] = side;
  if (tower.is_siglip) {
    take_timm_siglip(model, "", translation);
  } else {
    take_timm_vit(model, translation);
  }
  return std::move(translation).finish(model);
}

}  // namespace percepta::families
