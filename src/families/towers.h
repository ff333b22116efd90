// A model as a list of towers.
#pragma once

#include <exception>

#include "base/log.h"
#include "families/registry.h"

namespace percepta::families {

/// One way through a tower, with the weights that it reads.
struct Output {
  std::shared_ptr<const Network> network;
  int64_t parameters = 0;
  nn::Bindings bindings;
};

struct Tower {
  TowerKind kind;
  /// The family's, or else the type that the model gives it.
  std::string name;
  int release = 0;
  /// Null if no family implements it.
  std::shared_ptr<const Family> family;
  /// Why it is null, for a tower for text. Many a checkpoint has been saved without its tokenizer,
  /// which only those who give it text need to know.
  std::exception_ptr failure;
  Output rows;
  /// One vector for each piece, on the same weights. Its network is null if there is none.
  Output pooled;
  Output normalized;  ///< The same, at unit length.
  /// Why not, where the family pools but this model's head cannot be bound.
  std::exception_ptr pooling_failure;
  /// Null unless it takes clips.
  std::shared_ptr<const VideoRule> video;
  /// Why not, where the family does but this model's settings for video cannot be followed.
  std::exception_ptr video_failure;
  /// JSON objects of the settings that binding read, which are part of the tower's identity.
  std::string settings_read = "{}";
  std::string video_settings_read = "{}";
  bool has_leftovers = false;  ///< They have been logged.

  const Output& output(bool pools, bool normalizes) const {
    if (!pools || !pooled.network) return rows;
    return normalizes ? normalized : pooled;
  }
};

/// In the order of `kTowerKinds`.
using Towers = std::vector<Tower>;

/// Fails unless at least one tower is known, and if a known one does not fit its settings.
/// Tensors and settings that no tower reads are refused, or logged for a family of release 1.
/// An earlier release opened a model for the towers that it knew, so beside one of those, a newer
/// tower that fails is logged and left out.
Towers bind_towers(const formats::Model& model, const Log& log, Registry families = registry());

}  // namespace percepta::families
