#include "families/importers/ollama.h"

#include "base/error.h"
#include "families/importers/translation.h"

namespace percepta::families {
namespace {

using formats::Settings;
using nlohmann::json;

struct Checkpoint {
  json config;
  json processor = json::object();
  Renames renames;
};

/// The model's keys, below the name of its architecture.
class Keys {
 public:
  Keys(const Settings& all, const std::string& architecture)
      : model_(all.section(architecture)), tower_(model_.section("vision")) {}

  const Settings& model() const { return model_; }
  const Settings& tower() const { return tower_; }

  /// Those that are there, under the checkpoint's names. Ollama writes 0 for what it did not find.
  json numbers(std::initializer_list<std::pair<const char*, const char*>> names) const {
    json found = json::object();
    for (const auto& [own, of_checkpoint] : names) {
      if (!tower_.has(own)) continue;
      const std::vector<double> values = tower_.reals(own);
      if (!tower_.has_number(own) || values.front() != 0)
        found[of_checkpoint] = tower_.has_number(own) ? json(values.front()) : json(values);
    }
    return found;
  }

  json sizes(const char* heads, const char* depth) const {
    return numbers({{"embedding_length", "hidden_size"},
                    {"attention.head_count", heads},
                    {"block_count", depth},
                    {"patch_size", "patch_size"},
                    {"image_size", "image_size"},
                    {"spatial_merge_size", "spatial_merge_size"},
                    {"attention.layer_norm_epsilon", "layer_norm_eps"}});
  }

 private:
  Settings model_;
  Settings tower_;
};

Checkpoint gemma3(const Keys& keys) {
  return {{{"model_type", "gemma3"},
           {kNormsHoldGains, true},
           {"mm_tokens_per_image", keys.model().count("mm.tokens_per_image", 256)},
           {"vision_config", keys.sizes("num_attention_heads", "num_hidden_layers")}},
          {{"size", keys.tower().count("image_size")}},
          {{"v.patch_embedding.", "vision_tower.embeddings.patch_embedding."},
           {"v.position_embedding.", "vision_tower.embeddings.position_embedding."},
           {"v.blk.", "vision_tower.encoder.layers."},
           {"v.", "vision_tower."},
           {"mm.", "multi_modal_projector."},
           {".mm_input_projection.weight", ".mm_input_projection_weight"},
           {".attn_q.", ".self_attn.q_proj."},
           {".attn_k.", ".self_attn.k_proj."},
           {".attn_v.", ".self_attn.v_proj."},
           {".attn_output.", ".self_attn.out_proj."}}};
}

Checkpoint mistral3(const Keys& keys) {
  constexpr int kLineBreakInTekken = 12;
  json tower = keys.sizes("num_attention_heads", "num_hidden_layers");
  tower.update(keys.numbers({{"rope.freq_base", "rope_theta"}}));
  tower["hidden_act"] = "silu";
  return {{{"model_type", "mistral3"},
           {"image_break_token_id", kLineBreakInTekken},
           {"spatial_merge_size", keys.model().count("spatial_merge_size", 2)},
           {"projector_hidden_act", keys.model().text("mm.projector_hidden_act", "gelu")},
           {"text_config",
            {{"rms_norm_eps", keys.model().real("attention.layer_norm_rms_epsilon", 1e-5)}}},
           {"vision_config", tower}},
          json::object(),
          {{"token_embd.", "language_model.embed_tokens."},
           {"v.encoder_norm.", "vision_tower.ln_pre."},
           {"v.blk.", "vision_tower.transformer.layers."},
           {"v.", "vision_tower."},
           {"mm.", "multi_modal_projector."},
           {".attn_norm.", ".attention_norm."},
           {".attn_q.", ".attention.q_proj."},
           {".attn_k.", ".attention.k_proj."},
           {".attn_v.", ".attention.v_proj."},
           {".attn_output.", ".attention.o_proj."},
           {".ffn_gate.", ".feed_forward.gate_proj."},
           {".ffn_up.", ".feed_forward.up_proj."},
           {".ffn_down.", ".feed_forward.down_proj."}}};
}

Checkpoint qwen(const Keys& keys, const char* type) {
  json tower = keys.sizes("num_heads", "depth");
  tower.update(keys.numbers(
      {{"window_size", "window_size"}, {"fullatt_block_indexes", "fullatt_block_indexes"}}));
  // Unlike a checkpoint, a file without the key has no deepstack.
  tower["deepstack_visual_indexes"] = json::array();
  tower.update(keys.numbers({{"deepstack_visual_indexes", "deepstack_visual_indexes"}}));
  json processor = keys.numbers({{"shortest_edge", "min_pixels"},
                                 {"longest_edge", "max_pixels"},
                                 {"image_mean", "image_mean"},
                                 {"image_std", "image_std"}});
  for (const char* list : {"image_mean", "image_std"}) {
    if (processor.value(list, json()).empty()) processor.erase(list);
  }
  return {{{"model_type", type}, {"vision_config", tower}},
          processor,
          {{"v.patch_embd_0.", "visual.patch_embed.proj."},
           {"v.patch_embed.", "visual.patch_embed.proj."},
           {"v.deepstack_merger.", "visual.deepstack_merger_list."},
           {"v.blk.", "visual.blocks."},
           {"v.", "visual."},
           {".patch_embd_1.weight", ".patch_embed.proj.weight.1"},
           {".ln1.", ".norm1."},
           {".ln2.", ".norm2."},
           {".attn_qkv.", ".attn.qkv."},
           {".attn_q.", ".attn.q."},
           {".attn_k.", ".attn.k."},
           {".attn_v.", ".attn.v."},
           {".attn_out.", ".attn.proj."},
           {".ffn_gate.", ".mlp.gate_proj."},
           {".ffn_up.", ".mlp.up_proj."},
           {".ffn_down.", ".mlp.down_proj."}}};
}

/// A GGUF has at most four axes, so the outputs and the channels of a kernel over frames are one.
void restore_channels(formats::Shape& shape) {
  constexpr int kChannels = 3;
  if (shape.size() != 4 || shape[0] % kChannels != 0) return;
  shape[0] /= kChannels;
  shape.insert(shape.begin() + 1, kChannels);
}

}  // namespace

std::optional<formats::Model> from_ollama(const formats::Model& model) {
  if (!model.is_gguf()) return std::nullopt;
  const std::string architecture = model.settings().text("general.architecture", "clip");
  const Keys keys(model.settings(), architecture);
  // The family mllama reads its file as it is.
  if (architecture == "clip" || architecture == "mllama" || !keys.tower().has("embedding_length"))
    return std::nullopt;

  const bool is_qwen3 = architecture == "qwen3vl" || architecture == "qwen3vlmoe" ||
                        architecture == "qwen35" || architecture == "qwen35moe";
  if (!is_qwen3 && architecture != "qwen25vl" && architecture != "gemma3" &&
      architecture != "mistral3") {
    fail(Fault::kModel,
         "{}: this is Ollama's own layout of a {} model, which is not supported; give that "
         "model's mmproj file or checkpoint instead",
         model.name(), architecture);
  }
  const Checkpoint checkpoint = architecture == "gemma3" ? gemma3(keys)
                                : architecture == "mistral3"
                                    ? mistral3(keys)
                                    : qwen(keys, is_qwen3 ? "qwen3_vl" : "qwen2_5_vl");
  Translation translation{checkpoint.config, checkpoint.processor};
  translation.take_tensors(model, checkpoint.renames);
  if (const std::string kernel = "v.patch_embed.weight"; model.has_tensor(kernel))
    restore_channels(translation.tensors.at(renamed(kernel, checkpoint.renames).value()).shape);
  return std::move(translation).finish(model);
}

}  // namespace percepta::families
