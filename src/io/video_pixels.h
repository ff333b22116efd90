// From decoded frames to what a player shows.
#pragma once

#include "io/ffmpeg.h"
#include "media/orientation.h"

struct SwsContext;

namespace percepta::io {

/// How a track's frames are shown. Its first frame decides, so a later one of another size is
/// stretched.
struct Display {
  Size size;  ///< In square pixels, before it is turned.
  media::Orientation orientation;

  Display() = default;
  Display(AVFormatContext& container, AVStream& stream, AVFrame& first);

  Size upright() const { return orientation(size); }
};

/// Gives upright 8-bit RGB, by each frame's own colour matrix and range.
class FrameConverter {
 public:
  FrameConverter(const Display& display, media::Colour background)
      : display_(display), background_(background) {}
  FrameConverter(const FrameConverter&) = delete;
  FrameConverter& operator=(const FrameConverter&) = delete;
  ~FrameConverter();

  /// The result lasts until the next call.
  ImageView operator()(const AVFrame& frame);

 private:
  void configure(const AVFrame& frame, AVPixelFormat format);

  Display display_;
  media::Colour background_;
  std::array<int, 5> configured_for_{};
  SwsContext* scaler_ = nullptr;
  ffmpeg::Owned<AVFrame, av_frame_free> converted_{ffmpeg::allocated(av_frame_alloc())};
  media::Image finished_;
};

}  // namespace percepta::io
