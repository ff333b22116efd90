#pragma once

#include <optional>

#include "io/video_index.h"

namespace percepta::io {

/// Decodes chosen frames of a video, and as few others as its codec allows. Its thread must be
/// quiet.
class VideoDecoder {
 public:
  using Take = std::function<void(AVFrame& frame, bool is_damaged)>;

  /// `index` must outlive it. A frame of over `max_pixels` fails before it is decoded.
  VideoDecoder(Content content, const VideoIndex& index, int64_t max_pixels);
  VideoDecoder(const VideoDecoder&) = delete;
  VideoDecoder& operator=(const VideoDecoder&) = delete;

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

  using Frame = ffmpeg::Owned<AVFrame, av_frame_free>;

  ffmpeg::Owned<AVCodecContext, avcodec_free_context> open_codec();
  void require_no_oversized_frame() const;
  void stamp_packet(int32_t number);
  bool read_packet();
  bool seek_to(int64_t keyframe, const Order& order);
  bool go_to(int64_t keyframe, const Order& order);
  void decode_from(int64_t keyframe, Order& order);
  /// Returns whether to go on.
  bool hand_over(Order& order, bool is_damaged);
  void decode_alpha();
  void add_alpha(AVFrame& frame);

  Content content_;
  const VideoIndex& index_;
  int64_t max_pixels_;
  std::optional<Size> oversized_;  ///< The size of a frame for which the codec got no memory.
  int64_t packets_read_ = 0;
  std::optional<VideoTrack> track_;
  /// The number of the packet that the track gives next. It is unknown after a seek that failed.
  std::optional<int32_t> next_packet_ = 0;
  bool can_seek_ = true;
  ffmpeg::Owned<AVCodecContext, avcodec_free_context> codec_;
  /// WebM keeps transparency in a second stream, beside each packet.
  ffmpeg::Owned<AVCodecContext, avcodec_free_context> alpha_codec_;
  ffmpeg::Owned<AVPacket, av_packet_free> packet_{ffmpeg::allocated(av_packet_alloc())};
  Frame frame_{ffmpeg::allocated(av_frame_alloc())};
  Frame latest_{ffmpeg::allocated(av_frame_alloc())};
  Frame alpha_{ffmpeg::allocated(av_frame_alloc())};
};

}  // namespace percepta::io
