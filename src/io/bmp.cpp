#include "io/bmp.h"

#include <algorithm>

#include "base/error.h"
#include "io/video_pixels.h"

namespace percepta::io {

media::Image decode_bmp(const Content& content, const media::Background& background) {
  using ffmpeg::allocated;
  using ffmpeg::Owned;
  constexpr std::string_view kSafeFormat = "PNG";
  const ffmpeg::Quiet quiet;
  const AVCodec* const codec = avcodec_find_decoder(AV_CODEC_ID_BMP);
  if (codec == nullptr) fail(Fault::kInput, "this FFmpeg has no decoder for BMP; save it as PNG");
  const Owned<AVCodecContext, avcodec_free_context> decoder(
      allocated(avcodec_alloc_context3(codec)));
  ffmpeg::checked(avcodec_open2(decoder.get(), codec, nullptr), kSafeFormat);

  const Owned<AVPacket, av_packet_free> packet(allocated(av_packet_alloc()));
  const auto size = static_cast<int>(std::min<int64_t>(content.size(), INT32_MAX));
  ffmpeg::checked(av_new_packet(packet.get(), size), kSafeFormat);
  content.read(0, size, packet->data);

  const Owned<AVFrame, av_frame_free> frame(allocated(av_frame_alloc()));
  int result = avcodec_send_packet(decoder.get(), packet.get());
  if (result >= 0) result = avcodec_receive_frame(decoder.get(), frame.get());
  if (ffmpeg::unless_out_of_memory(result) < 0)
    fail(Fault::kInput, "FFmpeg cannot read this kind of BMP; save it as PNG");

  Display display;
  display.size = {frame->width, frame->height};
  return media::Image::copy_of(FrameConverter(display, background)(*frame));
}

}  // namespace percepta::io
