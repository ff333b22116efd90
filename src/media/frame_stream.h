#pragma once

#include "media/clip.h"
#include "media/recipe.h"

namespace percepta::media {

/// Which frames of a clip become pieces, and how. What it refers to must outlive its streams.
struct FramePlan {
  const Clip& clip;
  const Recipe& recipe;             ///< With one cutout.
  std::span<const int64_t> frames;  ///< Those of each piece in turn. They never fall.
  int frames_a_piece = 1;           ///< The last piece may have fewer.
  /// Frames that wait may take half of it, and their decoders three times as much.
  int64_t budget = 0;
  /// Is called once at most, with a frame that may not be what was recorded.
  std::function<void(int64_t frame)> on_damage;

  /// How many frames the decoders go through, since each starts from a keyframe.
  int64_t frames_decoded() const;
  /// About the memory that a stream takes.
  int64_t bytes(int threads) const;
  /// Starts to decode, on threads that each take the frames of one keyframe at a time.
  std::shared_ptr<PieceStream> start(int threads) const;
};

/// Calls `take` with each of `frames`, which never fall, on this thread.
void read_frames(const Clip& clip, std::span<const int64_t> frames,
                 const std::function<void(size_t index, ImageView pixels)>& take,
                 const CancelFlag& is_cancelled = kNeverCancelled);

}  // namespace percepta::media
