// Where a video's frames are, which is learned from its packets without decoding any.
#pragma once

#include "io/ffmpeg.h"
#include "media/clip.h"

namespace percepta::io {

/// A container that is open at the track that a player would show.
class VideoTrack {
 public:
  explicit VideoTrack(const Content& content);

  /// Null if there is none.
  static AVStream* find(const AVFormatContext& container);

  AVFormatContext& container() const { return *container_; }
  AVStream& stream() const { return *stream_; }
  /// Reads this track's next packet, and gives it a pts if it has only a dts. Returns FFmpeg's
  /// result.
  int read(AVPacket& packet);
  /// In seconds: how far the packets of any track have reached.
  double reached() const { return reached_; }

 private:
  ffmpeg::Input input_;
  ffmpeg::Owned<AVFormatContext, avformat_close_input> container_;
  AVStream* stream_;
  double reached_ = 0;
};

struct VideoIndex {
  /// Each ascends, in the track's time base.
  std::vector<int64_t> frames;
  std::vector<int64_t> keyframes;

  /// Also fills in the header's times and warnings. Fails unless there is a frame.
  VideoIndex(VideoTrack& track, const media::ClipLimits& limits, media::Clip::Header& header);

  /// The last of `keyframes` that is not shown after that frame.
  int64_t keyframe_of(int64_t frame) const;
};

}  // namespace percepta::io
