#include "io/video_decoder.h"

#include <algorithm>

#include "base/error.h"

namespace percepta::io {
namespace {

/// Whether some packets show nothing, or come in an order that only decoding tells. A frame is
/// then stood in for by the next that the decoder gives.
bool is_loosely_ordered(AVCodecID codec) {
  return codec == AV_CODEC_ID_VP8 || codec == AV_CODEC_ID_MPEG4 || codec == AV_CODEC_ID_WMV3 ||
         codec == AV_CODEC_ID_VC1;
}

/// Codecs round a frame's sides up to whole blocks.
int64_t with_padding(int64_t pixels) { return 2 * pixels + (1 << 16); }

}  // namespace

VideoDecoder::VideoDecoder(Content content, const VideoIndex& index, int64_t max_pixels)
    : content_(std::move(content)),
      index_(index),
      max_pixels_(max_pixels),
      track_(std::in_place, content_),
      codec_(open_codec()) {
  if (codec_->codec_id == AV_CODEC_ID_H264) {
    // Without the optional VUI, the decoder would learn how many to hold back by dropping frames.
    constexpr int kMostHeldBack = 16;
    codec_->has_b_frames =
        std::max(codec_->has_b_frames, std::min(index.order.reorder_depth, kMostHeldBack));
  } else {
    // H.264's decoder marks the frames that it has patched up. The others would say nothing.
    codec_->err_recognition = AV_EF_EXPLODE;
  }
  const AVDictionaryEntry* mode = av_dict_get(track().stream().metadata, "alpha_mode", nullptr, 0);
  if (mode != nullptr && std::string_view(mode->value) == "1" &&
      (codec_->codec_id == AV_CODEC_ID_VP8 || codec_->codec_id == AV_CODEC_ID_VP9))
    alpha_codec_ = open_codec();
}

/// FFmpeg's own limit reports a large frame as mere damage, so the frame is refused when the codec
/// asks for its memory. dav1d never asks, and so needs FFmpeg's limit.
ffmpeg::Owned<AVCodecContext, avcodec_free_context> VideoDecoder::open_codec() {
  const bool never_asks = track().stream().codecpar->codec_id == AV_CODEC_ID_AV1;
  auto codec = ffmpeg::open_decoder(track().stream(),
                                    with_padding(never_asks ? max_pixels_ : media::kMaxPixels));
  codec->opaque = this;
  codec->get_buffer2 = [](AVCodecContext* context, AVFrame* frame, int flags) {
    VideoDecoder& self = *static_cast<VideoDecoder*>(context->opaque);
    const Size size{frame->width, frame->height};
    if (size.area() <= with_padding(self.max_pixels_))
      return avcodec_default_get_buffer2(context, frame, flags);
    self.oversized_ = size;
    return AVERROR(EINVAL);
  };
  return codec;
}

void VideoDecoder::require_no_oversized_frame() const {
  if (!oversized_) return;
  fail(Fault::kInput,
       "one of its frames has {} x {} pixels, far more than its headers state or the limit on "
       "pixels allows; save it again at one size, as {}",
       oversized_->width, oversized_->height, ffmpeg::kSafeVideo);
}

/// Gives the packet in hand its rank for a time, which the decoder passes on to its frame.
void VideoDecoder::stamp_packet(int32_t number) {
  next_packet_ = number + 1;
  packet_->pts = index_.order.ranks[number];
}

bool VideoDecoder::read_packet() {
  // Each lost frame is searched for as far as the clip's end, which could take quadratic time.
  constexpr int64_t kMostRereadings = 16;
  constexpr int64_t kAlwaysAllowed = 1 << 16;
  if (++packets_read_ > kMostRereadings * std::ssize(index_.order.ranks) + kAlwaysAllowed)
    fail(Fault::kInput,
         "too much of it is damaged for its frames to be found; get a complete copy");
  const int32_t number = next_packet_.value();
  if (number >= std::ssize(index_.order.ranks) || track().read(*packet_) < 0) return false;
  stamp_packet(number);
  return true;
}

/// A seek may land too late, so the second try starts a keyframe earlier.
bool VideoDecoder::seek_to(int64_t keyframe, const Order& order) {
  const auto& [number, wanted] = index_.keyframes[keyframe];
  next_packet_.reset();
  for (const int64_t from : {keyframe, keyframe - 1}) {
    if (!track().seek(index_.keyframes[from].bookmark)) continue;
    while (!order.stops && track().read(*packet_) >= 0 && packet_->pos <= wanted.position) {
      if (track().bookmark_of(*packet_) != wanted) continue;
      stamp_packet(number);
      return true;
    }
  }
  return false;
}

/// Leaves the keyframe's packet in hand. Where seeking fails, the packets are counted.
bool VideoDecoder::go_to(int64_t keyframe, const Order& order) {
  constexpr int kWorthSeeking = 16;
  const int32_t number = index_.keyframes[keyframe].packet;
  const auto is_ahead = [&] { return next_packet_ && *next_packet_ <= number; };
  if (keyframe > 0 && can_seek_ && !(is_ahead() && number - kWorthSeeking < next_packet_)) {
    if (seek_to(keyframe, order)) return true;
    can_seek_ = false;
  }
  if (!is_ahead()) {
    track_.emplace(content_);
    next_packet_ = 0;
  }
  while (is_ahead()) {
    if (order.stops || !read_packet()) return false;
  }
  return true;
}

void VideoDecoder::decode_alpha() {
  constexpr size_t kIdBytes = 8;
  size_t size = 0;
  uint8_t* const data =
      av_packet_get_side_data(packet_.get(), AV_PKT_DATA_MATROSKA_BLOCKADDITIONAL, &size);
  av_frame_unref(alpha_.get());
  if (size <= kIdBytes || data[kIdBytes - 1] != 1) return;
  const ffmpeg::Owned<AVPacket, av_packet_free> packet(ffmpeg::allocated(av_packet_alloc()));
  packet->data = data + kIdBytes;
  packet->size = static_cast<int>(size - kIdBytes);
  if (avcodec_send_packet(alpha_codec_.get(), packet.get()) >= 0)
    avcodec_receive_frame(alpha_codec_.get(), alpha_.get());
}

/// The luma of the second stream becomes the frame's fourth plane.
void VideoDecoder::add_alpha(AVFrame& frame) {
  constexpr int kPlane = 3;
  if (frame.format != AV_PIX_FMT_YUV420P || alpha_->format != frame.format ||
      alpha_->width != frame.width || alpha_->height != frame.height ||
      frame.buf[kPlane] != nullptr)
    return;
  frame.format = AV_PIX_FMT_YUVA420P;
  frame.buf[kPlane] = ffmpeg::allocated(av_buffer_ref(alpha_->buf[0]));
  frame.data[kPlane] = alpha_->data[0];
  frame.linesize[kPlane] = alpha_->linesize[0];
}

bool VideoDecoder::hand_over(Order& order, bool is_damaged) {
  const bool is_loose = is_loosely_ordered(codec_->codec_id);
  for (; !order.frames.empty(); order.frames = order.frames.subspan(1)) {
    const int64_t wanted = index_.order.frames[order.frames.front()].rank;
    if (latest_->pts < wanted) return true;
    if (latest_->pts > wanted && !order.takes_neighbours && !is_loose) break;
    order.take(*latest_, is_damaged || (latest_->pts > wanted && !is_loose));
  }
  return false;
}

void VideoDecoder::decode_from(int64_t keyframe, Order& order) {
  avcodec_flush_buffers(codec_.get());
  if (alpha_codec_) avcodec_flush_buffers(alpha_codec_.get());
  av_frame_unref(latest_.get());
  codec_->skip_frame = AVDISCARD_DEFAULT;
  if (!go_to(keyframe, order)) return;
  // The decoder is drained after the last packet that is needed, since a cut may follow it.
  const bool is_loose = is_loosely_ordered(codec_->codec_id);
  int32_t last = order.takes_neighbours || is_loose ? INT32_MAX : 0;
  for (const int64_t frame : order.frames)
    last = std::max(last, index_.order.frames[frame].last_packet);
  const auto rank_of = [&](int64_t frame) { return int64_t{index_.order.frames[frame].rank}; };
  bool is_damaged = false;
  for (bool has_packet = true; !order.stops; has_packet = next_packet_ <= last && read_packet()) {
    // No frame depends on these in H.264. In HEVC those of a higher temporal layer may. A second
    // field has no rank, and is treated as its first was.
    if (has_packet && codec_->codec_id == AV_CODEC_ID_H264 && !order.takes_neighbours &&
        packet_->pts >= 0) {
      const bool is_wanted = std::ranges::binary_search(order.frames, packet_->pts, {}, rank_of);
      codec_->skip_frame = is_wanted ? AVDISCARD_DEFAULT : AVDISCARD_NONREF;
    }
    if (has_packet && alpha_codec_) decode_alpha();
    int result = avcodec_send_packet(codec_.get(), has_packet ? packet_.get() : nullptr);
    require_no_oversized_frame();
    is_damaged |= result < 0;
    while ((result = avcodec_receive_frame(codec_.get(), frame_.get())) >= 0) {
      is_damaged |= frame_->decode_error_flags != 0 || (frame_->flags & AV_FRAME_FLAG_CORRUPT) != 0;
      if (alpha_codec_) add_alpha(*frame_);
      std::swap(frame_, latest_);
      if (!hand_over(order, is_damaged)) return;
    }
    require_no_oversized_frame();
    is_damaged |= ffmpeg::unless_out_of_memory(result) != AVERROR(EAGAIN) && result != AVERROR_EOF;
    if (!has_packet) break;
  }
  // A clip may end with packets that only repeat its last picture.
  if (!is_loose || is_damaged || order.stops || latest_->width == 0) return;
  for (; !order.frames.empty(); order.frames = order.frames.subspan(1)) order.take(*latest_, false);
}

void VideoDecoder::decode(std::span<const int64_t> frames, const Take& take,
                          const std::atomic<bool>& stops) {
  Order order{frames, take, stops};
  const int64_t keyframe = index_.keyframe_of(frames.front());
  // Some streams only become whole a while after a keyframe, and show nothing until then.
  constexpr std::array kStepsBack{0, 1, 4};
  for (const int back : kStepsBack) {
    order.takes_neighbours = back == kStepsBack.back();
    decode_from(std::max<int64_t>(keyframe - back, 0), order);
    if (order.frames.empty() || stops) return;
  }
  if (latest_->width == 0) {
    const double ticks =
        index_.order.frames[order.frames.front()].time - index_.order.frames.front().time;
    fail(Fault::kInput,
         "its frame at {:.2f} s cannot be decoded, nor any near it; it is damaged or encrypted, so "
         "get a complete copy",
         ticks * av_q2d(track().stream().time_base));
  }
  for (size_t left = order.frames.size(); left > 0; --left) take(*latest_, true);
}

}  // namespace percepta::io
