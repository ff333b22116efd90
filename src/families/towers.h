// A model as a list of towers.
#pragma once

#include <exception>
#include <map>

#include "base/log.h"
#include "families/registry.h"

namespace percepta::families {

/// One way through a tower, with the weights that it reads.
struct Output {
  std::shared_ptr<const Network> network;
  int64_t parameters = 0;
  nn::Bindings bindings;
};

/// The ways to one vector for each piece, at one width.
struct PooledOutputs {
  Output plain;
  Output normalized;  ///< The same vector at unit length.
};

struct Tower {
  TowerKind kind;
  /// The family's name or, if the tower cannot run, the type that the model gives it.
  std::string name;
  LlamaCppTraits llama_cpp;
  /// Null if no family implements the tower, or if binding it failed.
  std::shared_ptr<const Family> family;
  /// Why binding failed. It is thrown again at whoever gives the tower an input.
  std::exception_ptr failure;
  Output rows;
  /// The rows that the tower takes from the language model's embeddings, such as a line break.
  std::vector<Weight> table_rows;
  /// By their widths, of which the greatest is the model's own. Empty if the tower does not pool.
  std::map<int64_t, PooledOutputs> pooled;
  /// Set if the family pools but this model's head cannot be bound.
  std::exception_ptr pooling_failure;
  /// Null unless the tower takes clips.
  std::shared_ptr<const VideoRule> video;
  /// Set if the family takes clips but this model's settings for video cannot be followed.
  std::exception_ptr video_failure;
  /// JSON objects of the settings that binding read, which are part of the tower's identity.
  std::string settings_read = "{}";
  std::string video_settings_read = "{}";
  bool has_unused_parts = false;  ///< The caller allowed them, and they have been logged.

  /// A `width` of 0 is the model's own. Any other must be among `pooled`.
  const Output& output(bool pools, bool normalizes, int64_t width) const {
    if (!pools || pooled.empty()) return rows;
    const PooledOutputs& outputs = width > 0 ? pooled.at(width) : pooled.rbegin()->second;
    return normalizes ? outputs.normalized : outputs.plain;
  }
};

/// In the order of `kTowerKinds`.
using Towers = std::vector<Tower>;

struct BindOptions {
  Log log = [](LogLevel, const std::string&) {};
  /// Whether a tower may have tensors or settings that its family does not read, or be left out
  /// because it is damaged. Each gives a warning.
  bool allows_unused = false;
  Registry families = registry();
};

/// Fails unless at least one tower is known, and if a known one does not fit its settings or has
/// unused parts. A faulty tower for text is only left out, since many a checkpoint is saved without
/// its tokenizer, which only those who give it text need to know.
Towers bind_towers(const formats::Model& model, const BindOptions& options = {});

}  // namespace percepta::families
