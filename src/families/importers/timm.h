// The vision transformers of the timm library, by themselves and inside OpenCLIP's models.
#pragma once

#include "families/importers/translation.h"

namespace percepta::families {

/// What an architecture's name in timm stands for.
struct TimmTower {
  bool is_siglip = false;  ///< Otherwise it is the first ViT.
  nlohmann::json config;   ///< It has transformers' keys, but no `image_size`.
};

/// `settings` has the name under `name_key`, and may override its sizes under `arguments_key`.
/// Fails on any architecture but a plain ViT's or SigLIP's.
TimmTower read_timm_tower(const formats::Settings& settings, std::string_view name_key,
                          std::string_view arguments_key);

/// Adds the tensors of a SigLIP tower whose names start with `prefix`.
void take_timm_siglip(const formats::Model& model, const std::string& prefix,
                      Translation& translation);

/// Nothing for a model that timm did not save.
std::optional<formats::Model> from_timm(const formats::Model& model);

}  // namespace percepta::families
