#include "families/source.h"

namespace percepta::families {
namespace {

Settings tower_of(const formats::Model& model, Modality modality) {
  const Settings& settings = model.settings();
  const std::string tower = modality == Modality::kPicture ? "vision" : "audio";
  if (model.is_gguf()) {
    return settings.section(settings.text("general.architecture", "clip") + '.' + tower);
  }
  return settings.has(tower + "_config") ? settings.section(tower + "_config") : settings;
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

Source::Source(const formats::Model& of_model, Modality modality, const Choices& of_user)
    : model(of_model),
      choices(of_user),
      settings(model.settings()),
      tower(tower_of(model, modality)),
      weights(model),
      type(type_of(model, tower)) {}

}  // namespace percepta::families
