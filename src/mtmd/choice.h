// Decides which library serves an mmproj, and on which device.
#pragma once

#include <array>
#include <map>

#include "mtmd/planner.h"

namespace percepta::mtmd {

/// Video goes through the pictures' tower.
inline constexpr std::array kTowers{PERCEPTA_PICTURE, PERCEPTA_SOUND};

struct Choice {
  /// Empty if Percepta cannot serve the model at all.
  std::optional<Planner> planner;
  /// Why llama.cpp's own libmtmd should serve it instead, if it should.
  std::string objection;
  /// ggml's name for the device that Percepta would use.
  ggml_backend_dev_t device = nullptr;

  /// About what Percepta would take, for a picture or a recording of a common size. Throws the
  /// objection if it cannot serve the model.
  std::map<ggml_backend_dev_t, size_t> memory() const;
};

/// `model` may be null. Throws if a variable is wrong or the file cannot be read.
Choice choose(const char* file, const llama_model* model, const mtmd_context_params& params);

}  // namespace percepta::mtmd
