#include "io/video_pixels.h"

extern "C" {
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace percepta::io {
namespace {

using Matrix = std::array<int32_t, 9>;

Matrix display_matrix_of(const AVStream& stream) {
  Matrix matrix{1, 0, 0, 0, 1};
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 30, 100)
  const std::span all(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data);
#else
  const std::span all(stream.side_data, stream.nb_side_data);
#endif
  for (const AVPacketSideData& data : all) {
    if (data.type == AV_PKT_DATA_DISPLAYMATRIX && data.size >= sizeof matrix)
      std::memcpy(matrix.data(), data.data, sizeof matrix);
  }
  return matrix;
}

}  // namespace

Display::Display(AVFormatContext& container, AVStream& stream, AVFrame& first)
    : size{first.width, first.height} {
  const AVRational pixel = av_guess_sample_aspect_ratio(&container, &stream, &first);
  if (pixel.num > 0 && pixel.den > 0)
    size.width = static_cast<int>(std::clamp(std::round(size.width * av_q2d(pixel)), 1.0, 1e9));
  // It takes (x, y) to (x m0 + y m3, x m1 + y m4). Any other angle counts as the nearest right one.
  const Matrix matrix = display_matrix_of(stream);
  orientation.transposes = std::abs(int64_t{matrix[1]}) > std::abs(int64_t{matrix[0]});
  orientation.mirrors_across = matrix[orientation.transposes ? 3 : 0] < 0;
  orientation.mirrors_down = matrix[orientation.transposes ? 1 : 4] < 0;
}

FrameConverter::~FrameConverter() { sws_freeContext(scaler_); }

void FrameConverter::configure(const AVFrame& frame, AVPixelFormat format) {
  const auto from = static_cast<AVPixelFormat>(frame.format);
  const auto [width, height] = display_.size;
  // Where only the colours change, this is how the references' decoders do it.
  const int filter = Size{frame.width, frame.height} == display_.size ? SWS_BILINEAR : SWS_BICUBIC;
  sws_freeContext(scaler_);
  scaler_ = sws_getContext(frame.width, frame.height, from, width, height, format, filter, nullptr,
                           nullptr, nullptr);
  if (scaler_ == nullptr) {
    fail(Fault::kInput, "its frames of {} x {} in {} cannot be converted; save it as {}",
         frame.width, frame.height, av_get_pix_fmt_name(from), ffmpeg::kSafeVideo);
  }
  constexpr int kOne = 1 << 16;
  const bool is_grey = av_pix_fmt_desc_get(from)->nb_components < kRgb;
  const bool is_full = frame.color_range == AVCOL_RANGE_JPEG ||
                       (frame.color_range == AVCOL_RANGE_UNSPECIFIED && is_grey);
  const int* const matrix = sws_getCoefficients(frame.colorspace);
  sws_setColorspaceDetails(scaler_, matrix, is_full ? 1 : 0, matrix, 1, 0, kOne, kOne);

  // The converter's vectors need the padding that FFmpeg's own frames have.
  av_frame_unref(converted_.get());
  converted_->width = width;
  converted_->height = height;
  converted_->format = format;
  ffmpeg::checked(av_frame_get_buffer(converted_.get(), 0), ffmpeg::kSafeVideo);
}

ImageView FrameConverter::operator()(const AVFrame& frame) {
  const bool has_alpha = (av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format))->flags &
                          AV_PIX_FMT_FLAG_ALPHA) != 0;
  const std::array<int, 5> kind{frame.width, frame.height, frame.format, frame.colorspace,
                                frame.color_range};
  if (kind != configured_for_) configure(frame, has_alpha ? AV_PIX_FMT_RGBA : AV_PIX_FMT_RGB24);
  configured_for_ = kind;
  ffmpeg::checked(sws_scale(scaler_, frame.data, frame.linesize, 0, frame.height, converted_->data,
                            converted_->linesize),
                  ffmpeg::kSafeVideo);
  ImageView view{converted_->data[0], display_.size, converted_->linesize[0]};
  if (has_alpha)
    view = (finished_ = media::Image::flattened(view.data, view.size, view.stride, background_))
               .view();
  if (display_.orientation.changes()) view = (finished_ = display_.orientation(view)).view();
  return view;
}

}  // namespace percepta::io
