#include "io/video_decoder.h"

#include <algorithm>

#include "base/error.h"

namespace percepta::io {

VideoDecoder::VideoDecoder(Content content, const VideoIndex& index, int64_t max_pixels)
    : content_(std::move(content)),
      index_(index),
      track_(std::in_place, content_),
      codec_(ffmpeg::open_decoder(track().stream())) {
  // With room for the padding that FFmpeg counts.
  codec_->max_pixels = std::min<int64_t>(2 * max_pixels + (1 << 16), codec_->max_pixels);
  // H.264's decoder marks the frames that it has patched up. The others would say nothing.
  if (codec_->codec_id != AV_CODEC_ID_H264) codec_->err_recognition = AV_EF_EXPLODE;
}

/// Leaves the keyframe's packet in hand. A seek lands wherever the container's own index says,
/// which may be too late, so the next tries start earlier.
bool VideoDecoder::go_to(int64_t keyframe, const Order& order) {
  const int64_t pts = index_.keyframes[keyframe];
  const auto read_up_to_it = [&] {
    while (!order.stops && track().read(*packet_) >= 0) {
      if ((packet_->flags & AV_PKT_FLAG_KEY) != 0 && packet_->pts >= pts)
        return packet_->pts == pts;
    }
    return false;
  };
  for (int64_t from = keyframe; from >= std::max<int64_t>(keyframe - 1, 0); --from) {
    if (av_seek_frame(&track().container(), track().stream().index, index_.keyframes[from],
                      AVSEEK_FLAG_BACKWARD) >= 0 &&
        read_up_to_it())
      return true;
  }
  track_.emplace(content_);
  return read_up_to_it();
}

bool VideoDecoder::hand_over(Order& order, bool is_damaged) {
  const bool has_hidden_frames = codec_->codec_id == AV_CODEC_ID_VP8;  // Packets that show nothing.
  for (; !order.frames.empty(); order.frames = order.frames.subspan(1)) {
    const int64_t wanted = index_.frames[order.frames.front()];
    if (latest_->pts < wanted) return true;
    if (latest_->pts > wanted && !order.takes_neighbours && !has_hidden_frames) break;
    order.take(*latest_, is_damaged || (latest_->pts > wanted && !has_hidden_frames));
  }
  return false;
}

void VideoDecoder::decode_from(int64_t keyframe, Order& order) {
  avcodec_flush_buffers(codec_.get());
  av_frame_unref(latest_.get());
  codec_->skip_frame = AVDISCARD_DEFAULT;
  if (!go_to(keyframe, order)) return;
  bool is_damaged = false;
  for (bool has_packet = true; !order.stops; has_packet = track().read(*packet_) >= 0) {
    // No frame depends on these in H.264. In HEVC those of a higher temporal layer may.
    if (has_packet && codec_->codec_id == AV_CODEC_ID_H264 && !order.takes_neighbours) {
      const bool is_wanted = std::ranges::binary_search(
          order.frames, packet_->pts, {}, [&](int64_t frame) { return index_.frames[frame]; });
      codec_->skip_frame = is_wanted ? AVDISCARD_DEFAULT : AVDISCARD_NONREF;
    }
    int result = avcodec_send_packet(codec_.get(), has_packet ? packet_.get() : nullptr);
    is_damaged |= result < 0;
    while ((result = avcodec_receive_frame(codec_.get(), frame_.get())) >= 0) {
      is_damaged |= frame_->decode_error_flags != 0 || (frame_->flags & AV_FRAME_FLAG_CORRUPT) != 0;
      std::swap(frame_, latest_);
      if (!hand_over(order, is_damaged)) return;
    }
    if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
    is_damaged |= result != AVERROR(EAGAIN) && result != AVERROR_EOF;
    if (!has_packet) return;
  }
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
    const int64_t ticks = av_sat_sub64(index_.frames[order.frames.front()], index_.frames.front());
    fail(Fault::kInput,
         "its frame at {:.2f} s cannot be decoded, nor any near it; it is damaged or encrypted, so "
         "get a whole copy",
         static_cast<double>(ticks) * av_q2d(track().stream().time_base));
  }
  for (size_t left = order.frames.size(); left > 0; --left) take(*latest_, true);
}

}  // namespace percepta::io
