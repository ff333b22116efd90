#include "families/source.h"

namespace percepta::families {
namespace {

std::string config_key(TowerKind kind) { return std::string(info_of(kind).name) + "_config"; }

Settings tower_of(const formats::Model& model, const Settings& settings, TowerKind kind) {
  if (model.is_gguf()) {
    return settings.section(settings.text("general.architecture", "clip") + '.' +
                            std::string(info_of(kind).name));
  }
  return settings.has(config_key(kind)) ? settings.section(config_key(kind)) : settings;
}

std::string type_of(const formats::Model& model, const Settings& tower) {
  const Settings& settings = model.settings();
  if (!model.is_gguf()) return settings.text("model_type");
  if (!tower.has("embedding_length")) return "";
  std::string architecture = settings.text("general.architecture", "clip");
  if (architecture != "clip") return architecture;
  // A file with two towers names each; the first LLaVA files named none.
  return tower.text("projector_type", settings.text("clip.projector_type", "mlp"));
}

}  // namespace

Source::Source(const formats::Model& of_model, TowerKind of_tower)
    : model(of_model),
      kind(of_tower),
      settings(model.settings().noting_reads()),
      tower(tower_of(model, settings, kind)),
      weights(model),
      type(type_of(model, tower)) {}

bool Source::is_declared() const {
  return is_gguf() ? !type.empty() : settings.has(config_key(kind));
}

}  // namespace percepta::families
