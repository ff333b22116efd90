#include "families/source.h"

#include "base/error.h"

namespace percepta::families {
namespace {

std::string config_key(TowerKind kind) { return std::string(info_of(kind).name) + "_config"; }

/// Qwen's Omni models keep their towers in the "thinker", beside a "talker" that speaks.
bool is_omni(const formats::Model& model) {
  return !model.is_gguf() && model.settings().has("thinker_config");
}

Settings settings_of(const formats::Model& model) {
  const Settings all = model.settings().noting_reads();
  return is_omni(model) ? all.section("thinker_config") : all;
}

Settings tower_of(const formats::Model& model, const Settings& settings, TowerKind kind) {
  if (model.is_gguf()) {
    return settings.section(settings.text("general.architecture", "clip") + '.' +
                            std::string(info_of(kind).name));
  }
  return settings.has(config_key(kind)) ? settings.section(config_key(kind)) : settings;
}

std::string type_of(const formats::Model& model, const Settings& tower) {
  const Settings& settings = model.settings();
  if (!model.is_gguf()) return settings.text("model_type", "");
  if (!tower.has("embedding_length")) return "";
  std::string architecture = settings.text("general.architecture", "clip");
  if (architecture != "clip") return architecture;
  // A file with two towers names each; the first LLaVA files named none.
  return tower.text("projector_type", settings.text("clip.projector_type", "mlp"));
}

}  // namespace

Source::Source(const formats::Model& of_model, TowerKind of_tower,
               std::shared_ptr<SharedParts> shared_parts)
    : model(of_model),
      kind(of_tower),
      settings(settings_of(model)),
      tower(tower_of(model, settings, kind)),
      weights(nn::Binder(model) / nn::Name{"", is_omni(model) ? "thinker" : ""}),
      type(type_of(model, tower)),
      shared_parts_(std::move(shared_parts)) {}

Source Source::with_tower(const Settings& of_tower) const {
  Source copy = *this;
  copy.tower = of_tower;
  return copy;
}

Source Source::with_processor(const Settings& of_processor) const {
  Source copy = *this;
  copy.processor_ = std::make_shared<std::optional<Settings>>(of_processor);
  return copy;
}

Source Source::with_optional_processor() const {
  Source copy = *this;
  copy.needs_processor_ = false;
  return copy;
}

Settings Source::processor() const {
  if (needs_processor_ && !is_gguf() && !model.has_processor()) {
    fail(Fault::kModel,
         "{}: there is no preprocessor_config.json to say how inputs are prepared; copy it from "
         "the model's repository",
         model.name());
  }
  if (!*processor_) *processor_ = model.processor(info_of(kind).processor).noting_reads();
  return **processor_;
}

bool Source::is_declared() const {
  if (kind == TowerKind::kText) return false;  // Most models' text_config is a language model's.
  return is_gguf() ? !type.empty() : settings.has(config_key(kind));
}

}  // namespace percepta::families
