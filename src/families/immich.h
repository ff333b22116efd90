// OpenCLIP's models as Immich runs them, so that their vectors fit those that Immich has stored.
#pragma once

#include <span>
#include <string_view>

#include "base/pixels.h"
#include "formats/model.h"

namespace percepta::families {

/// What Immich runs under one name. It may differ from what the repository's own settings say.
struct ImmichModel {
  const char* name;
  const char* repository;  ///< The original weights on the hub, in OpenCLIP's layout.
  Normalization normalization;
  /// The towers' activations, as transformers names them.
  const char* picture_activation;
  const char* text_activation;
};

/// The models of Immich's smart search that Percepta runs.
std::span<const ImmichModel> immich_models();

/// Fails, and lists the names that are known, unless `name` is one of them.
const ImmichModel& immich_model(std::string_view name);

/// `files` are those of the model's repository. Fails unless it has all that both towers need.
formats::Model open_immich_model(const std::string& name, const ImmichModel& model,
                                 const formats::FileSource& files, formats::MetadataLimit limit);

}  // namespace percepta::families
