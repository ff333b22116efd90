// The ways in which models take a clip. Each has a file in this folder.
#pragma once

#include <functional>

#include "families/family.h"

namespace percepta::families {

struct Cells;
namespace gemma4 {
struct CellBudget;
}

namespace video {

using Rule = std::unique_ptr<VideoRule>;

/// What tells the prompts of Qwen2-VL and its kin apart.
struct QwenPrompt {
  Markers markers;
  std::string placeholder;
  int positions_a_second = 0;  ///< With 0, each pair is one position after the one before.
  bool ignores_processor_limits = false;  ///< Qwen2.5-Omni's are for pictures alone.
};

Rule qwen2(const Source& source, const Cells& cells, const QwenPrompt& prompt);
Rule qwen3(const Source& source, const Cells& cells);
Rule glm(const Source& source, const Cells& cells);
Rule gemma(const Source& source, const gemma4::CellBudget& budget, int64_t longest);
Rule embedding_gemma2(const Source& source, const gemma4::CellBudget& budget, int64_t longest);
/// `scaled` gives a frame's size once its long side has that length.
Rule smolvlm(const Source& source, int side, int64_t rows, int longest,
             Size (*scaled)(Size frame, int longest));
Rule internvl(int side, int64_t rows, Filter filter);
/// Each frame is a picture by itself. The result refers to `family`.
Rule plain(const VisionFamily& family);

}  // namespace video
}  // namespace percepta::families
