// From decoded frames to what a player shows.
#pragma once

#include "io/ffmpeg.h"
#include "media/colour_conversion.h"
#include "media/orientation.h"

struct SwsContext;

namespace percepta::io {

/// How a track's frames are shown. Its first frame decides, so a later one of another shape is
/// fitted into that, on black.
struct Display {
  Size size;  ///< In square pixels, before it is turned.
  media::Orientation orientation;
  std::array<uint32_t, 4> crop{};  ///< The container's: top, bottom, left and right.
  double stretch = 1;    ///< By which the container widens the pixels that a frame states.
  double peak_nits = 0;  ///< Of HDR, if the first frame states it.

  Display() = default;
  Display(AVFormatContext& container, AVStream& stream, AVFrame& first);

  Size upright() const { return orientation(size); }
  /// The frame's size within `size`.
  Size fitted(const AVFrame& frame) const;
  /// Whether the frame needs only the colour matrix that it states, and scaling to `size`.
  bool is_plain(const AVFrame& frame) const;
};

/// Gives upright, progressive 8-bit sRGB, by what each frame says of its colours.
class FrameConverter {
 public:
  FrameConverter(const Display& display, const media::Background& background)
      : display_(display), background_(background) {}
  FrameConverter(const FrameConverter&) = delete;
  FrameConverter& operator=(const FrameConverter&) = delete;
  ~FrameConverter();

  /// The result lasts until the next call.
  ImageView operator()(const AVFrame& whole);

 private:
  /// All of a frame that the scaler and the conversion of colours depend on.
  struct Form {
    Size from;
    Size to;
    AVPixelFormat format = AV_PIX_FMT_NONE;
    AVColorSpace matrix = AVCOL_SPC_UNSPECIFIED;
    AVColorRange range = AVCOL_RANGE_UNSPECIFIED;
    int primaries = 0;
    int transfer = 0;
    int fields = 1;  ///< With 2, they are scaled apart, since each has its own lines of chroma.

    bool operator==(const Form&) const = default;
  };

  void configure(const Form& form);
  void scale(const AVFrame& frame);

  Display display_;
  media::Background background_;
  Form form_;
  int channels_ = kRgb;
  SwsContext* scaler_ = nullptr;
  media::ColourConversion conversion_;
  ffmpeg::Owned<AVFrame, av_frame_free> scaled_{ffmpeg::allocated(av_frame_alloc())};
  std::vector<uint8_t> converted_;
  media::Image finished_;
};

}  // namespace percepta::io
