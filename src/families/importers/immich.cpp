#include "families/immich.h"

#include "base/error.h"
#include "families/importers/open_clip.h"
#include "families/parts/processor.h"
#include "families/parts/text_tower.h"

namespace percepta::families {
namespace {

/// Immich crops every picture, even for the models whose authors squash it.
nlohmann::json immich_processor(int side, const Normalization& normalization) {
  constexpr int kBicubic = 3;
  return {{"size", {{"shortest_edge", side}}},
          {"do_center_crop", true},
          {"crop_size", side},
          {"resample", kBicubic},
          {"image_mean", normalization.mean},
          {"image_std", normalization.deviation},
          {kPreparesAsImmich, true}};
}

}  // namespace

formats::Model open_immich_model(const std::string& name, const ImmichModel& model,
                                 const formats::FileSource& files, formats::MetadataLimit limit) {
  // A missing tokenizer would otherwise only leave out the text tower, or change its padding.
  for (const char* file : {"open_clip_config.json", "tokenizer_config.json", "tokenizer.json"}) {
    if (files(file)) continue;
    fail(Fault::kModel, "{}: its repository, {}, has no {}; choose another model in Immich", name,
         model.repository, file);
  }
  if (!open_clip_weights(files)) {
    fail(Fault::kModel,
         "{}: its repository, {}, has no open_clip_model.safetensors, and pickle weights can run "
         "code and are not read; choose another model in Immich",
         name, model.repository);
  }
  // Immich tokenizes with tokenizer.json, so a SentencePiece model beside it is hidden.
  const auto without_sentencepiece = [files](const std::string& file) {
    return file.ends_with(".model") ? nullptr : files(file);
  };
  const formats::Model original(name, formats::Settings::empty(name), {}, without_sentencepiece,
                                limit);
  Translation translation = translate_open_clip(
      original, original.companion("open_clip_config.json").section("model_cfg"));
  nlohmann::json& vision = translation.config["vision_config"];
  nlohmann::json& text = translation.config["text_config"];
  vision["hidden_act"] = model.picture_activation;
  text["hidden_act"] = model.text_activation;
  text[kCleansAsImmich] = true;
  translation.processor = immich_processor(vision["image_size"], model.normalization);
  return std::move(translation).finish(original);
}

}  // namespace percepta::families
