#include "families/importers.h"

#include <array>

#include "families/importers/ollama.h"
#include "families/importers/open_clip.h"
#include "families/importers/sentence_transformers.h"
#include "families/importers/timm.h"

namespace percepta::families {

formats::Model import_model(const formats::Model& model) {
  // Each importer returns nothing for a model that is not in its layout. OpenCLIP's comes before
  // timm's, since a repository that has both has its tower for text only in OpenCLIP's.
  constexpr std::array kImporters{from_ollama, from_open_clip, from_timm,
                                  from_sentence_transformers};
  for (const auto translate : kImporters) {
    if (std::optional<formats::Model> translated = translate(model)) return *std::move(translated);
  }
  return model;
}

}  // namespace percepta::families
