#include "io/video_pixels.h"

extern "C" {
#include <libavutil/mastering_display_metadata.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "io/tone_mapping.h"

namespace percepta::io {
namespace {

/// Overwrites `value` if the track has side data of that type.
template <class Value>
void read_side_data(const AVStream& stream, AVPacketSideDataType type, Value& value) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 30, 100)
  const std::span all(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data);
#else
  const std::span all(stream.side_data, stream.nb_side_data);
#endif
  for (const AVPacketSideData& data : all) {
    if (data.type == type && data.size >= sizeof value)
      std::memcpy(&value, data.data, sizeof value);
  }
}

/// The field that was recorded first: 0 for the top one. Returns nothing for a progressive frame.
std::optional<int> first_field_of(const AVFrame& frame) {
#ifdef AV_FRAME_FLAG_INTERLACED
  if ((frame.flags & AV_FRAME_FLAG_INTERLACED) == 0) return std::nullopt;
  return (frame.flags & AV_FRAME_FLAG_TOP_FIELD_FIRST) != 0 ? 0 : 1;
#else
  if (frame.interlaced_frame == 0) return std::nullopt;
  return frame.top_field_first != 0 ? 0 : 1;
#endif
}

double ratio_or_one(AVRational ratio) { return ratio.num > 0 && ratio.den > 0 ? av_q2d(ratio) : 1; }

bool has_alpha(int format) {
  return (av_pix_fmt_desc_get(static_cast<AVPixelFormat>(format))->flags & AV_PIX_FMT_FLAG_ALPHA) !=
         0;
}

/// Players take a frame that names no matrix to follow the standard of its size or its primaries.
AVColorSpace matrix_of(const AVFrame& frame) {
  const AVPixFmtDescriptor& format = *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  const bool has_chroma = format.nb_components >= kRgb && (format.flags & AV_PIX_FMT_FLAG_RGB) == 0;
  if (frame.colorspace != AVCOL_SPC_UNSPECIFIED || !has_chroma) return frame.colorspace;
  if (frame.color_primaries == AVCOL_PRI_BT2020) return AVCOL_SPC_BT2020_NCL;
  return frame.width >= 1280 || frame.height > 576 ? AVCOL_SPC_BT709 : AVCOL_SPC_UNSPECIFIED;
}

double peak_nits_of(const AVFrame& frame) {
  if (const AVFrameSideData* data =
          av_frame_get_side_data(&frame, AV_FRAME_DATA_CONTENT_LIGHT_LEVEL)) {
    const unsigned nits = reinterpret_cast<const AVContentLightMetadata*>(data->data)->MaxCLL;
    if (nits > 0) return nits;
  }
  const AVFrameSideData* data =
      av_frame_get_side_data(&frame, AV_FRAME_DATA_MASTERING_DISPLAY_METADATA);
  const auto* screen =
      data != nullptr ? reinterpret_cast<const AVMasteringDisplayMetadata*>(data->data) : nullptr;
  return screen != nullptr && screen->has_luminance != 0 ? av_q2d(screen->max_luminance) : 0;
}

/// A crop that would leave nothing is ignored.
ffmpeg::Owned<AVFrame, av_frame_free> cropped(const AVFrame& whole, std::array<uint32_t, 4> crop) {
  ffmpeg::Owned<AVFrame, av_frame_free> frame(ffmpeg::allocated(av_frame_clone(&whole)));
  frame->crop_top = crop[0];
  frame->crop_bottom = crop[1];
  frame->crop_left = crop[2];
  frame->crop_right = crop[3];
  av_frame_apply_cropping(frame.get(), AV_FRAME_CROP_UNALIGNED);
  return frame;
}

/// Holds each line of the later field between its two neighbours of the first. What stands still
/// keeps its edges, and what has moved loses its comb. FFmpeg's own filters need the frames before
/// and after, and loading a distribution's libavfilter takes half as long again as starting does.
void deinterlace(uint8_t* pixels, int64_t line_bytes, int height, int64_t stride, int first_field) {
  for (int y = 1 - first_field; y < height && height > 1; y += 2) {
    uint8_t* const line = pixels + y * stride;
    const uint8_t* const above = y > 0 ? line - stride : line + stride;
    const uint8_t* const below = y + 1 < height ? line + stride : above;
    for (int64_t i = 0; i < line_bytes; ++i)
      line[i] = std::clamp(line[i], std::min(above[i], below[i]), std::max(above[i], below[i]));
  }
}

}  // namespace

Display::Display(AVFormatContext& container, AVStream& stream, AVFrame& first)
    : peak_nits(peak_nits_of(first)) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 19, 100)
  read_side_data(stream, AV_PKT_DATA_FRAME_CROPPING, crop);
#endif
  const auto shown = cropped(first, crop);
  const double pixel = ratio_or_one(av_guess_sample_aspect_ratio(&container, &stream, &first));
  stretch = pixel / ratio_or_one(first.sample_aspect_ratio);
  size = {static_cast<int>(std::clamp(std::round(shown->width * pixel), 1.0, 1e9)), shown->height};
  // It takes (x, y) to (x m0 + y m3, x m1 + y m4). Any other angle counts as the nearest right one.
  std::array<int32_t, 9> matrix{1, 0, 0, 0, 1};
  read_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, matrix);
  orientation.transposes = std::abs(int64_t{matrix[1]}) > std::abs(int64_t{matrix[0]});
  orientation.mirrors_across = matrix[orientation.transposes ? 3 : 0] < 0;
  orientation.mirrors_down = matrix[orientation.transposes ? 1 : 4] < 0;
}

Size Display::fitted(const AVFrame& frame) const {
  constexpr double kUnseen = 0.04;  // Encoders round the sides when they change the size.
  const double width = frame.width * ratio_or_one(frame.sample_aspect_ratio) * stretch;
  const double widening = width / frame.height * size.height / size.width;
  const auto scaled = [](double side) { return std::max(static_cast<int>(std::lround(side)), 1); };
  if (std::abs(widening - 1) < kUnseen) return size;
  return widening > 1 ? Size{size.width, scaled(size.height / widening)}
                      : Size{scaled(size.width * widening), size.height};
}

bool Display::is_plain(const AVFrame& frame) const {
  const Cicp coding{frame.color_primaries, frame.color_trc};
  return crop == decltype(crop){} && fitted(frame) == size && !first_field_of(frame) &&
         frame.format != AV_PIX_FMT_YUVA420P && matrix_of(frame) == frame.colorspace &&
         !coding.is_hdr() && !conversion_from_primaries(coding.primaries);
}

FrameConverter::~FrameConverter() { sws_freeContext(scaler_); }

void FrameConverter::configure(const Form& form) {
  const Cicp coding{form.primaries, form.transfer};
  const bool is_opaque = !has_alpha(form.format);
  channels_ = is_opaque ? kRgb : kRgb + 1;
  const AVPixelFormat shallow = is_opaque ? AV_PIX_FMT_RGB24 : AV_PIX_FMT_RGBA;
  const AVPixelFormat deep = is_opaque ? AV_PIX_FMT_RGB48 : AV_PIX_FMT_RGBA64;
  const AVPixelFormat format = coding.is_hdr() ? deep : shallow;
  conversion_ = coding.is_hdr()
                    ? tone_mapping(coding, display_.peak_nits, SdrCurve::kBt1886, channels_)
                    : conversion_from_primaries(coding.primaries, {channels_});
  converted_.resize(conversion_ ? form.to.area() * channels_ : 0);

  // Where only the colours change, this is how the references' decoders do it.
  const int filter = form.from == form.to ? SWS_BILINEAR : SWS_BICUBIC;
  sws_freeContext(scaler_);
  scaler_ =
      sws_getContext(form.from.width, form.from.height / form.fields, form.format, form.to.width,
                     form.to.height / form.fields, format, filter, nullptr, nullptr, nullptr);
  if (scaler_ == nullptr) {
    fail(Fault::kInput, "its frames of {} x {} in {} cannot be converted; save it as {}",
         form.from.width, form.from.height, av_get_pix_fmt_name(form.format), ffmpeg::kSafeVideo);
  }
  constexpr int kOne = 1 << 16;
  const bool is_grey = av_pix_fmt_desc_get(form.format)->nb_components < kRgb;
  const bool is_full =
      form.range == AVCOL_RANGE_JPEG || (form.range == AVCOL_RANGE_UNSPECIFIED && is_grey);
  const int* const matrix = sws_getCoefficients(form.matrix);
  sws_setColorspaceDetails(scaler_, matrix, is_full ? 1 : 0, matrix, 1, 0, kOne, kOne);

  // The converter's vectors need the padding that FFmpeg's own frames have.
  av_frame_unref(scaled_.get());
  scaled_->width = form.to.width;
  scaled_->height = form.to.height;
  scaled_->format = format;
  ffmpeg::checked(av_frame_get_buffer(scaled_.get(), 0), ffmpeg::kSafeVideo);
  form_ = form;
}

void FrameConverter::scale(const AVFrame& frame) {
  constexpr int kPlanes = 4;
  for (int64_t field = 0; field < form_.fields; ++field) {
    std::array<const uint8_t*, kPlanes> in{};
    std::array<int, kPlanes> in_strides{};
    for (int plane = 0; plane < kPlanes; ++plane) {
      in[plane] = frame.data[plane] + field * frame.linesize[plane];
      in_strides[plane] = form_.fields * frame.linesize[plane];
    }
    const std::array<uint8_t*, kPlanes> out{scaled_->data[0] + field * scaled_->linesize[0]};
    const std::array<int, kPlanes> out_strides{form_.fields * scaled_->linesize[0]};
    ffmpeg::checked(sws_scale(scaler_, in.data(), in_strides.data(), 0, frame.height / form_.fields,
                              out.data(), out_strides.data()),
                    ffmpeg::kSafeVideo);
  }
}

ImageView FrameConverter::operator()(const AVFrame& whole) {
  const auto frame = cropped(whole, display_.crop);
  const std::optional<int> first_field = first_field_of(whole);
  const auto format = static_cast<AVPixelFormat>(frame->format);
  const Size size = display_.fitted(*frame);
  const bool has_whole_fields = first_field && frame->height % 4 == 0 && size.height % 2 == 0 &&
                                av_pix_fmt_desc_get(format)->log2_chroma_h == 1;
  const Form form{{frame->width, frame->height},
                  size,
                  format,
                  matrix_of(whole),
                  whole.color_range,
                  whole.color_primaries,
                  whole.color_trc,
                  has_whole_fields ? 2 : 1};
  if (form != form_) configure(form);
  scale(*frame);

  const int64_t line = int64_t{size.width} * channels_;
  uint8_t* pixels = scaled_->data[0];
  int64_t stride = scaled_->linesize[0];
  if (conversion_) {
    for (int y = 0; y < size.height; ++y)
      conversion_(pixels + y * stride, &converted_[y * line], size.width);
    pixels = converted_.data();
    stride = line;
  }
  if (first_field) deinterlace(pixels, line, size.height, stride, *first_field);
  ImageView view{pixels, size, stride};
  if (channels_ > kRgb)
    view = (finished_ = media::Image::flattened(pixels, size, stride, background_)).view();
  if (size != display_.size) {
    media::Image screen(display_.size, {});
    screen.paste(
        view, {(display_.size.width - size.width) / 2, (display_.size.height - size.height) / 2});
    view = (finished_ = std::move(screen)).view();
  }
  if (display_.orientation.changes()) view = (finished_ = display_.orientation(view)).view();
  return view;
}

}  // namespace percepta::io
