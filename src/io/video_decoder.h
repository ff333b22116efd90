#pragma once

#include <optional>

#include "io/video_index.h"

namespace percepta::io {

/// Decodes chosen frames of a video, and as few others as its codec allows. Its thread must be
/// quiet.
class VideoDecoder {
 public:
  using Take = std::function<void(AVFrame& frame, bool is_damaged)>;

  /// `index` must outlive it.
  VideoDecoder(Content content, const VideoIndex& index, int64_t max_pixels);

  VideoTrack& track() { return track_.value(); }
  /// As FrameReader::read. A frame that is lost is replaced by a neighbour.
  void decode(std::span<const int64_t> frames, const Take& take, const std::atomic<bool>& stops);

 private:
  /// What is still wanted.
  struct Order {
    std::span<const int64_t> frames;
    const Take& take;
    const std::atomic<bool>& stops;
    bool takes_neighbours = false;
  };

  bool go_to(int64_t keyframe, const Order& order);
  void decode_from(int64_t keyframe, Order& order);
  /// Returns whether to go on.
  bool hand_over(Order& order, bool is_damaged);

  Content content_;
  const VideoIndex& index_;
  std::optional<VideoTrack> track_;
  ffmpeg::Owned<AVCodecContext, avcodec_free_context> codec_;
  ffmpeg::Owned<AVPacket, av_packet_free> packet_{ffmpeg::allocated(av_packet_alloc())};
  ffmpeg::Owned<AVFrame, av_frame_free> frame_{ffmpeg::allocated(av_frame_alloc())};
  ffmpeg::Owned<AVFrame, av_frame_free> latest_{ffmpeg::allocated(av_frame_alloc())};
};

}  // namespace percepta::io
