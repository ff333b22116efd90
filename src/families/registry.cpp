#include "families/registry.h"

#include <array>

#include "base/error.h"

// Listed here rather than self-registered, since a static link may drop what nothing refers to.
#define PERCEPTA_FAMILIES(FAMILY) \
  FAMILY(kClip)                   \
  FAMILY(kCogvlm)                 \
  FAMILY(kDeepseekOcr)            \
  FAMILY(kDinov2)                 \
  FAMILY(kGemma3)                 \
  FAMILY(kGemma3n)                \
  FAMILY(kGlmEdge)                \
  FAMILY(kGlm4v)                  \
  FAMILY(kGraniteVision)          \
  FAMILY(kIdefics3)               \
  FAMILY(kInternvl)               \
  FAMILY(kLfm2Audio)              \
  FAMILY(kLfm2Vl)                 \
  FAMILY(kLlava)                  \
  FAMILY(kLlavaNext)              \
  FAMILY(kMinicpmV)               \
  FAMILY(kMistral3)               \
  FAMILY(kMllama)                 \
  FAMILY(kMobilevlm)              \
  FAMILY(kMobilevlmV2)            \
  FAMILY(kMusicFlamingo)          \
  FAMILY(kNemotronV2Vl)           \
  FAMILY(kOnyx)                   \
  FAMILY(kPixtral)                \
  FAMILY(kQwen2Audio)             \
  FAMILY(kQwen2Vl)                \
  FAMILY(kQwen25Vl)               \
  FAMILY(kQwen3Vl)                \
  FAMILY(kSiglip)                 \
  FAMILY(kUltravox)               \
  FAMILY(kVit)                    \
  FAMILY(kVoxtral)                \
  FAMILY(kWhisper)                \
  FAMILY(kYiVl)                   \
  FAMILY(kYoutuVl)

namespace percepta::families {

#define PERCEPTA_DECLARE(name) extern const Entry name;
PERCEPTA_FAMILIES(PERCEPTA_DECLARE)

namespace {

Tower bind_tower(const formats::Model& model, Modality modality, const Choices& choices) {
  const Source source(model, modality, choices);
  for (const Entry* entry : registry()) {
    if (entry->modality != modality || !entry->matches(source)) continue;
    Tower tower{entry->name, entry->make(source)};
    tower.parameters = source.weights.finish(entry->name);
    tower.bindings = source.weights.bindings();
    return tower;
  }
  const bool is_there =
      model.is_gguf() ||
      model.settings().has(modality == Modality::kPicture ? "vision_config" : "audio_config");
  return {.unknown_type = is_there ? source.type : ""};
}

[[noreturn]] void refuse_model(const formats::Model& model, const Towers& towers) {
  const Settings& settings = model.settings();
  const std::string& type =
      towers.picture.unknown_type.empty() ? towers.sound.unknown_type : towers.picture.unknown_type;
  if (model.is_gguf() && type.empty()) {
    fail(Fault::kModel,
         "{}: this GGUF of architecture '{}' has no vision or audio tower; for a language model, "
         "give the mmproj file that comes with it",
         model.name(), settings.text("general.architecture", ""));
  }
  fail(Fault::kModel,
       "{}: the {} '{}' is of no family that Percepta knows; `percepta families` lists them",
       model.name(), model.is_gguf() ? "projector type" : "model type",
       model.is_gguf() ? type : settings.text("model_type"));
}

}  // namespace

std::span<const Entry* const> registry() {
#define PERCEPTA_ADDRESS(name) &(name),
  static constexpr std::array kEntries{PERCEPTA_FAMILIES(PERCEPTA_ADDRESS)};
  return kEntries;
}

Towers bind_towers(const formats::Model& model, const Choices& choices) {
  Towers towers{bind_tower(model, Modality::kPicture, choices),
                bind_tower(model, Modality::kSound, choices)};
  if (!towers.picture.family && !towers.sound.family) refuse_model(model, towers);
  const auto refuse_if = [&](bool ignored, std::string_view lack) {
    if (!ignored) return;
    fail(Fault::kArgument, "{}: this {} model has no {}; leave that option out", model.name(),
         towers.picture.family ? towers.picture.name : towers.sound.name, lack);
  };
  refuse_if(choices.pool.is_ignored(), "pooled output");
  refuse_if(choices.min_tokens.is_ignored(), "lower limit on its tokens to set");
  refuse_if(choices.max_tokens.is_ignored(), "upper limit on its tokens to set");
  return towers;
}

}  // namespace percepta::families
