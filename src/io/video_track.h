#pragma once

extern "C" {
#include <libavcodec/bsf.h>
}

#include "io/ffmpeg.h"

namespace percepta::io {

/// A container that is open at the video track that a player would show.
class VideoTrack {
 public:
  /// Tells a keyframe's packet from all others. Times alone may repeat or be missing.
  struct Bookmark {
    int64_t position = -1;  ///< In the file, or negative if the demuxer does not know.
    int64_t time = 0;
    int size = 0;

    bool operator==(const Bookmark&) const = default;
  };

  explicit VideoTrack(const Content& content);

  AVFormatContext& container() const { return *container_; }
  AVStream& stream() const { return *stream_; }
  /// Whether this is one of MPEG's streams, which have no index, and whose clock may jump.
  bool is_mpeg_stream() const { return ffmpeg::is_one_of(*container_, "mpegts,mpeg"); }
  /// Reads this track's next packet. Returns FFmpeg's result.
  int read(AVPacket& packet);
  /// In seconds: how far the packets of any track have reached.
  double reached() const { return reached_; }

  Bookmark bookmark_of(const AVPacket& packet) const;
  /// Goes to somewhere near the bookmark, as the container's own index says.
  bool seek(const Bookmark& bookmark);

 private:
  ffmpeg::Input input_;
  ffmpeg::Owned<AVFormatContext, avformat_close_input> container_;
  AVStream* stream_;
  ffmpeg::Owned<AVBSFContext, av_bsf_free> unpacker_;
  double reached_ = 0;
};

}  // namespace percepta::io
