// Where a video's frames are, which is learned from its packets without decoding any.
#pragma once

#include "io/video_track.h"
#include "media/clip.h"
#include "media/frame_order.h"

namespace percepta::io {

struct VideoIndex {
  struct Keyframe {
    int32_t packet;
    VideoTrack::Bookmark bookmark;
  };

  media::FrameOrder order{{}, 0};
  /// Decoding can start at the first by counting packets, and at the others by seeking too.
  std::vector<Keyframe> keyframes;

  /// The largest size that the container or a packet's header states, which is empty if none does.
  Size largest;

  /// Also fills in the header's times and warnings. Fails unless there is a frame.
  VideoIndex(VideoTrack& track, const media::ClipLimits& limits, media::Clip::Header& header,
             const CancelFlag& is_cancelled);

  /// The last of `keyframes` that is not shown after that frame.
  int64_t keyframe_of(int64_t frame) const;
  /// How many packets a decoder needs for that frame, from its keyframe's on.
  int64_t packets_for(int64_t frame) const;
};

}  // namespace percepta::io
