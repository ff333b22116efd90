#include "families/importers.h"

#include <array>

#include "families/ollama.h"

namespace percepta::families {

formats::Model import_model(const formats::Model& model) {
  // Each importer returns nothing for a model that is not in its layout.
  constexpr std::array kImporters{from_ollama};
  for (const auto translate : kImporters) {
    if (std::optional<formats::Model> translated = translate(model)) return *std::move(translated);
  }
  return model;
}

}  // namespace percepta::families
