// The kinds of tower that a model may have, one of each at most.
#pragma once

#include <array>
#include <string_view>

namespace percepta::families {

enum class TowerKind { kVision, kAudio, kText };

struct TowerKindInfo {
  TowerKind kind;
  /// Its keys are under `clip.NAME` in a GGUF, and under `NAME_config` in a checkpoint.
  std::string_view name;
  /// Its section of a checkpoint's processor_config.json.
  std::string_view processor;
  /// In a GGUF, a tensor belongs to the kind with the longest of these that starts its name.
  std::array<std::string_view, 5> prefixes;
};

inline constexpr std::array kTowerKinds{
    TowerKindInfo{TowerKind::kVision,
                  "vision",
                  "image_processor",
                  {"v.", "mm.", "resampler.", "adapter.", "model.image_newline"}},
    TowerKindInfo{TowerKind::kAudio, "audio", "feature_extractor", {"a.", "mm.a."}},
    TowerKindInfo{TowerKind::kText, "text", "", {}},
};

constexpr const TowerKindInfo& info_of(TowerKind kind) {
  return kTowerKinds.at(static_cast<size_t>(kind));
}

}  // namespace percepta::families
