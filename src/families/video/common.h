// What the rules for video share. Their arithmetic follows the references' step by step, since its
// last digits decide some frames.
#pragma once

#include "families/parts/token_limits.h"
#include "families/video/rules.h"

namespace percepta::families::video {

using media::Timeline;
using Ticks = VideoRule::Ticks;

/// Of a piece that shrinks to keep to a limit on tokens: what Qwen3-VL gives the longest clips.
inline constexpr int64_t kFewestRows = 32;

/// A model's settings for video or, if it has none, those for pictures.
struct VideoSettings {
  Settings values;
  bool is_own;
  Filter filter;

  /// Fails if they need other pixels than the tower's pictures have.
  VideoSettings(const Source& source, Filter usual);

  double fps(double usual) const { return values.real("fps", usual); }
};

/// Rounded towards zero, and within what an integer holds.
inline int64_t truncated(double value) { return static_cast<int64_t>(std::min(value, 1e15)); }

/// `count` values from `first` to `last`, as NumPy's linspace has them.
std::vector<double> evenly_between(double first, double last, int64_t count);
/// Each of `values` as a tick of the clip, rounded by `round`, without repeats.
Ticks ticks_at(std::span<const double> values, const Timeline& clip, double (*round)(double));
/// The first tick of each of `count` equal spans, or else the middle one.
Ticks starts_of_spans(const Timeline& clip, int64_t count);
Ticks middles_of_spans(const Timeline& clip, int64_t count);
/// For a model that takes `usual` frames whatever the length, unless it is given a rate.
int64_t count_of(const Timeline& clip, const Sampling& sampling, int usual);

/// "MM:SS", truncated.
std::string minutes_and_seconds(double time);

/// The size of Qwen3-VL's and GLM's frames, whose limits on pixels are on the whole clip.
class ClipArea {
 public:
  ClipArea(const VideoSettings& settings, const Cells& cells, Bounds published);

  void operator()(Recipe& recipe, int64_t frames, const TokenLimits& limits) const;

 private:
  const Cells& cells_;
  Filter filter_;
  Bounds pixels_;
  std::optional<int> most_cells_;  ///< Of one pair.
};

/// The budget of one of Gemma 4's frames, from that of its pictures.
gemma4::CellBudget frame_budget(const VideoSettings& settings, gemma4::CellBudget budget);

void require_pairs(const VideoSettings& settings, const Cells& cells);

}  // namespace percepta::families::video
