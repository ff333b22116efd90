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
  Output rows;
  /// One vector for each piece, on the same weights. Its network is null if there is none.
  Output pooled;
  /// Why not, where the family pools but this model's head cannot be bound.
  std::exception_ptr pooling_failure;
  /// Null unless it takes clips.
  std::shared_ptr<const VideoRule> video;
  /// Why not, where the family does but this model's settings for video cannot be followed.
  std::exception_ptr video_failure;
  bool has_leftovers = false;  ///< They have been logged.

  const Output& output(bool pools) const { return pools && pooled.network ? pooled : rows; }
};

/// In the order of `kTowerKinds`.
using Towers = std::vector<Tower>;

/// Fails unless at least one tower is known, and if a known one does not fit its settings.
/// Tensors and settings that no tower reads are refused, or logged for a family of release 1.
/// An earlier release opened a model for the towers that it knew, so beside one of those, a newer
/// tower that fails is logged and left out.
Towers bind_towers(const formats::Model& model, const Log& log, Registry families = registry());

}  // namespace percepta::families
