// The models of Immich's smart search that Percepta runs.
#pragma once

#include <span>
#include <string_view>

#include "families/parts/processor.h"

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

std::span<const ImmichModel> immich_models();

/// Fails, and lists the names that are known, unless `name` is one of them.
const ImmichModel& immich_model(std::string_view name);

}  // namespace percepta::families
