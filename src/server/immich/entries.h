#pragma once

#include <optional>
#include <string>

#include "percepta/percepta.h"

namespace percepta::server {

/// What the `entries` of one of Immich's requests ask for.
struct Entries {
  /// Refuses with 422 a text that is not JSON of the right shape.
  static Entries parse(std::string_view text);

  /// Is set if they ask for one vector, and from one of the models that Percepta runs.
  std::optional<percepta_modality> modality;
  std::string model;  ///< Immich's name for that model.
  /// Without a modality, this says what Percepta lacks.
  std::string lack;
};

}  // namespace percepta::server
