#include "families/importers/open_clip.h"

#include "base/error.h"
#include "families/importers/timm.h"
#include "families/parts/text_tower.h"
#include "families/parts/tower_settings.h"
#include "formats/safetensors.h"

namespace percepta::families {
namespace {

using formats::Settings;
using nlohmann::json;

constexpr auto kClipVisionKeys = std::to_array<std::string_view>(
    {"image_size", "layers", "width", "head_width", "patch_size", "mlp_ratio", "patch_dropout",
     "pool_type", "norm_kwargs", "act_kwargs"});
constexpr auto kTimmVisionKeys = std::to_array<std::string_view>(
    {"image_size", "timm_model_name", "timm_model_kwargs", "timm_model_pretrained", "timm_pool",
     "timm_proj", "timm_drop", "timm_drop_path", "patch_dropout"});
constexpr auto kOpenClipTextKeys = std::to_array<std::string_view>(
    {"context_length", "vocab_size", "width", "heads", "layers", "mlp_ratio", "norm_kwargs",
     "act_kwargs", "hf_tokenizer_name", "tokenizer_kwargs", "no_causal_mask", "pool_type",
     "proj_bias"});

/// The settings that OpenCLIP's own transformer has for pictures and for text alike.
json transformer_config(const Settings& model, const Settings& tower, int width) {
  require_known_keys(tower, "norm_kwargs", std::array<std::string_view, 1>{"eps"});
  require_known_keys(tower, "act_kwargs", std::array<std::string_view, 1>{"approximate"});
  const bool is_approximate = tower.text("act_kwargs.approximate", "none") == "tanh";
  return {{"hidden_size", width},
          {"num_hidden_layers", tower.count("layers", 12)},
          {"layer_norm_eps", tower.real("norm_kwargs.eps", 1e-5)},
          {"hidden_act", model.flag("quick_gelu", false) ? "quick_gelu"
                         : is_approximate                ? "gelu_pytorch_tanh"
                                                         : "gelu"}};
}

json clip_vision_config(const Settings& model) {
  const Settings tower = model.section("vision_cfg");
  if (tower.has("layers.0"))
    tower.reject("layers", "OpenCLIP's ResNets are not implemented; choose one of its ViTs");
  require_known_keys(model, "vision_cfg", kClipVisionKeys);
  require_text(tower, "pool_type", "tok");
  const int width = tower.count("width", 768);
  json config = transformer_config(model, tower, width);
  config["num_attention_heads"] = width / tower.count("head_width", 64);
  config["patch_size"] = tower.count("patch_size", 16);
  return config;
}

json siglip_vision_config(const Settings& model) {
  const Settings tower = model.section("vision_cfg");
  const TimmTower timm = read_timm_tower(tower, "timm_model_name", "timm_model_kwargs");
  if (!timm.is_siglip)
    tower.reject("timm_model_name", "of timm's towers only SigLIP's are implemented in OpenCLIP");
  require_known_keys(model, "vision_cfg", kTimmVisionKeys);
  if (tower.text("timm_pool", "") != "map") tower.reject("timm_pool", "only map is implemented");
  if (tower.text("timm_proj", "") != "none") tower.reject("timm_proj", "only none is implemented");
  return timm.config;
}

/// A tower for text must be of the same kind as the one for pictures.
json text_config_of(const Settings& model, bool is_siglip) {
  const Settings tower = model.section("text_cfg");
  require_known_keys(model, "text_cfg", kOpenClipTextKeys);
  require_known_keys(tower, "tokenizer_kwargs", std::array<std::string_view, 1>{"clean"});
  const std::string cleaning = tower.text("tokenizer_kwargs.clean", "lower");
  const bool is_usual = tower.flag("no_causal_mask", false) == is_siglip &&
                        tower.text("pool_type", "argmax") == (is_siglip ? "last" : "argmax") &&
                        tower.has("hf_tokenizer_name") == is_siglip &&
                        cleaning == (is_siglip ? "canonicalize" : "lower");
  if (!is_usual) {
    model.reject("text_cfg",
                 fmt::format("only the mask, pooling and tokenizer of {} are implemented",
                             is_siglip ? "SigLIP" : "CLIP"));
  }
  json config = transformer_config(model, tower, tower.count("width", 512));
  config["num_attention_heads"] = tower.count("heads", 8);
  config["max_position_embeddings"] = tower.count("context_length", 77);
  config[kCleansAsOpenClip] = true;
  return config;
}

int image_size_of(const Settings& model) { return model.count("vision_cfg.image_size", 224); }

json open_clip_processor(const Settings& settings, int side) {
  const Settings preprocessing = settings.section("preprocess_cfg");
  const std::string mode = preprocessing.text("resize_mode", "shortest");
  if (mode != "shortest" && mode != "squash")
    preprocessing.reject("resize_mode", "only shortest and squash are implemented");
  return processor_for({side, side, mode == "squash"}, preprocessing);
}

Renames with_resblocks(Renames renames) {
  renames.insert(renames.end(),
                 {{".transformer.resblocks.", ".encoder.layers."},
                  {".ln_1.", ".layer_norm1."},
                  {".attn.in_proj_", ".attn_qkv."},
                  {".attn.out_proj.", ".self_attn.out_proj."},
                  {".ln_2.", ".layer_norm2."},
                  {".mlp.c_fc.", ".mlp.fc1."},
                  {".mlp.c_proj.", ".mlp.fc2."},
                  {".positional_embedding", ".embeddings.position_embedding.weight"}});
  return renames;
}

void take_clip_vision(const formats::Model& weights, Translation& translation) {
  translation.take_tensors(weights,
                           with_resblocks({{"visual.proj", "visual_projection.weight"},
                                           {"visual.", "vision_model."},
                                           {".conv1.", ".embeddings.patch_embedding."},
                                           {".class_embedding", ".embeddings.class_embedding"},
                                           {".ln_pre.", ".pre_layrnorm."},
                                           {".ln_post.", ".post_layernorm."}}));
  translation.transpose("visual_projection.weight");
}

/// The tower's tensors may lie under `text.`, or at the top. Its projection is a linear layer, or a
/// bare matrix that is stored the other way round.
void take_text(const formats::Model& weights, bool is_siglip, Translation& translation) {
  const std::string head = is_siglip ? "text_model.head." : "text_projection.";
  const std::string matrix = head + "weight";
  translation.take_tensors(
      weights, with_resblocks({{"text.text_projection.", head},
                               {"text_projection.", head},
                               {"text.text_projection", matrix},
                               {"text_projection", matrix},
                               {"text.", "text_model."},
                               {"transformer.", "text_model.transformer."},
                               {"token_embedding.", "text_model.token_embedding."},
                               {"positional_embedding", "text_model.positional_embedding"},
                               {"ln_final.", "text_model.ln_final."},
                               {"logit_", "logit_"},
                               {".token_embedding.", ".embeddings.token_embedding."},
                               {".ln_final.", ".final_layer_norm."}}));
  if (weights.has_tensor("text_projection") || weights.has_tensor("text.text_projection"))
    translation.transpose(matrix);
}

formats::Model weights_of(const formats::Model& model) {
  const auto file = open_clip_weights(model.files());
  if (!file) {
    fail(
        Fault::kModel,
        "{}: there is no open_clip_model.safetensors; pickle weights (open_clip_pytorch_model.bin) "
        "can run code and are not read, so save them as safetensors first",
        model.name());
  }
  return {model.name(), model.settings(), formats::read_safetensors(file, model.metadata_limit()),
          model.files(), model.metadata_limit()};
}

}  // namespace

std::shared_ptr<const File> open_clip_weights(const formats::FileSource& files) {
  // Some of LAION's repositories have only the second name.
  auto file = files("open_clip_model.safetensors");
  return file ? file : files("open_clip_pytorch_model.safetensors");
}

Translation translate_open_clip(const formats::Model& model, const Settings& towers) {
  if (towers.has("multimodal_cfg")) towers.reject("multimodal_cfg", "CoCa is not implemented");
  const bool is_siglip = towers.has("vision_cfg.timm_model_name");
  json vision = is_siglip ? siglip_vision_config(towers) : clip_vision_config(towers);
  vision["image_size"] = image_size_of(towers);
  Translation translation{{{"model_type", is_siglip ? "siglip" : "clip"},
                           {"vision_config", vision},
                           {"text_config", text_config_of(towers, is_siglip)}}};
  const formats::Model weights = weights_of(model);
  if (is_siglip) {
    take_timm_siglip(weights, "visual.trunk.", translation);
  } else {
    take_clip_vision(weights, translation);
  }
  take_text(weights, is_siglip, translation);
  return translation;
}

std::optional<formats::Model> from_open_clip(const formats::Model& model) {
  if (model.is_gguf()) return std::nullopt;
  // LAION's repositories have both layouts, but some have transformers' weights only as a pickle.
  const std::string type = model.settings().text("model_type", "");
  if (!type.empty() && (type != "clip" || model.has_weights())) return std::nullopt;
  const Settings settings = model.companion("open_clip_config.json");
  if (!settings.has("model_cfg")) return std::nullopt;

  const Settings towers = settings.section("model_cfg");
  // The processor comes first, so that no weights are downloaded for a model that it refuses.
  json processor = open_clip_processor(settings, image_size_of(towers));
  Translation translation = translate_open_clip(model, towers);
  translation.processor = std::move(processor);
  return std::move(translation).finish(model);
}

}  // namespace percepta::families
