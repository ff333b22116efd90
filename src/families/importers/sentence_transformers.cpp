#include "families/importers/sentence_transformers.h"

#include <fmt/format.h>

namespace percepta::families {

std::optional<formats::Model> from_sentence_transformers(const formats::Model& model) {
  if (model.is_gguf() || model.has_config()) return std::nullopt;
  const formats::Settings modules = model.companion("modules.json");
  if (!modules.has("0")) return std::nullopt;
  for (int index = 0; modules.has(std::to_string(index)); ++index) {
    const std::string key = fmt::format("{}.type", index);
    if (!modules.text(key).ends_with(index == 0 ? ".CLIPModel" : ".Normalize"))
      modules.reject(key, "of sentence-transformers' models only CLIP is implemented");
  }
  const std::string folder = modules.text("0.path");
  if (folder.empty() || folder.starts_with('.') ||
      folder.find_first_of(std::string_view("/\\:\0", 4)) != std::string::npos)
    modules.reject("0.path", "it must be a folder beside modules.json");
  const auto files = [folder, outer = model.files()](const std::string& name) {
    return outer(folder + '/' + name);
  };
  return formats::Model::open_checkpoint(model.name(), files, model.metadata_limit());
}

}  // namespace percepta::families
