#include "io/video.h"

extern "C" {
#include <libavutil/imgutils.h>
#include <libavutil/parseutils.h>
}

#include <algorithm>
#include <cmath>

#include "base/date.h"
#include "base/error.h"
#include "base/gate.h"
#include "io/isolated.h"
#include "io/video_decoder.h"
#include "io/video_pixels.h"

namespace percepta::io {
namespace {

using ffmpeg::Quiet;

/// These are MP4 within, but hold sound or a Canon camera's raw picture.
bool is_of_another_brand(const Content& content) {
  std::string start(8, ' ');
  content.read(4, std::ssize(start), start.data());
  return start == "ftypM4A " || start == "ftypM4B " || start == "ftypcrx ";
}

class VideoFile final : public media::Clip {
 public:
  VideoFile(const Content& content, const media::ClipLimits& limits,
            const media::Background& background, const CancelFlag& is_cancelled)
      : content_(content.for_later()),
        background_(background),
        index_(index_of(content, limits, header_, is_cancelled)) {
    // No caller can count the first frame's memory beforehand, so those beyond 8K take turns.
    constexpr int64_t kLargeFrame = int64_t{1} << 25;
    static Gate large_frames(1);
    std::optional<Gate::Place> turn;
    if (index_.largest.area() > kLargeFrame)
      turn.emplace(large_frames).wait([&] { fail_if_cancelled(is_cancelled); });
    VideoDecoder decoder(content, index_,
                         std::min(limits.max_pixels, std::max(index_.largest.area(), kLargeFrame)));
    const auto describe = [&](AVFrame& frame, bool /*is_damaged*/) {
      display_ = {decoder.track().container(), decoder.track().stream(), frame};
      header_.size = display_.upright();
      media::check_picture_size(header_.size, limits.max_pixels);
      // Some codecs tell a frame's size only as they decode it. Such a clip may grow to full HD,
      // as a video call does, and otherwise hardly beyond the size by which its cost is planned.
      constexpr int64_t kFullHd = int64_t{1920} * 1080;
      const int64_t first_area = Size{frame.width, frame.height}.area();
      header_.largest_area = std::max(first_area, index_.largest.area());
      max_pixels_ = std::min(std::max(header_.largest_area, kFullHd), limits.max_pixels);
      constexpr int64_t kUsualReferences = 10;
      const int frame_bytes = av_image_get_buffer_size(static_cast<AVPixelFormat>(frame.format),
                                                       frame.width, frame.height, 1);
      header_.decoding_bytes =
          kUsualReferences * (frame_bytes * header_.largest_area / first_area) +
          (display_.is_plain(frame) ? 2 : 4) * header_.size.area() * kRgb;
    };
    decoder.decode(std::array<int64_t, 1>{0}, describe, is_cancelled);
    fail_if_cancelled(is_cancelled);
    // Each reader opens the container, and so holds its lists of packets.
    for (const AVStream* stream : ffmpeg::streams_of(decoder.track().container())) {
      header_.decoding_bytes +=
          int64_t{sizeof(AVIndexEntry)} * avformat_index_get_entries_count(stream);
    }
  }

  const Header& header() const override { return header_; }
  int64_t keyframe_of(int64_t frame) const override { return index_.keyframe_of(frame); }
  int64_t frames_decoded_for(int64_t frame) const override { return index_.packets_for(frame); }
  std::unique_ptr<media::FrameReader> reader() const override {
    return std::make_unique<Reader>(*this);
  }
  void add_to(Digest& digest, std::span<const int64_t> /*frames*/) const override {
    digest.add(content_());
  }

  bool needs_more_than_decoding() const {
    constexpr int64_t kSamples = 8;
    bool is_plain = !index_.order.is_repaired && states_its_reordering();
    VideoDecoder decoder(content_(), index_, max_pixels_);
    const auto judge = [&](AVFrame& frame, bool /*is_damaged*/) {
      is_plain = display_.is_plain(frame);
    };
    const std::vector<media::FrameOrder::Frame>& frames = index_.order.frames;
    const int64_t last = std::ssize(index_.keyframes) - 1;
    const int64_t steps = std::min(last, kSamples - 1);
    for (int64_t step = 0; step <= steps && is_plain; ++step) {
      const int32_t packet = index_.keyframes[step * last / std::max<int64_t>(steps, 1)].packet;
      const auto first = std::ranges::lower_bound(frames, index_.order.ranks[packet], {},
                                                  &media::FrameOrder::Frame::rank);
      if (first != frames.end())
        decoder.decode(std::array<int64_t, 1>{first - frames.begin()}, judge, false);
    }
    return !is_plain;
  }

 private:
  /// Whether a decoder learns from the file how many frames it must hold back.
  bool states_its_reordering() const {
    const Content content = content_();
    VideoTrack track(content);
    const auto codec = ffmpeg::open_decoder(track.stream());
    const ffmpeg::Owned<AVPacket, av_packet_free> packet(ffmpeg::allocated(av_packet_alloc()));
    if (codec->codec_id != AV_CODEC_ID_H264 || track.read(*packet) < 0) return true;
    avcodec_send_packet(codec.get(), packet.get());
    return codec->has_b_frames >= index_.order.reorder_depth;
  }

  class Reader final : public media::FrameReader {
   public:
    explicit Reader(const VideoFile& file)
        : decoder_(file.content_(), file.index_, file.max_pixels_),
          converter_(file.display_, file.background_) {}

    void read(std::span<const int64_t> frames, const Take& take,
              const std::atomic<bool>& stops) override {
      decoder_.decode(
          frames, [&](AVFrame& frame, bool is_damaged) { take(converter_(frame), is_damaged); },
          stops);
    }

   private:
    Quiet quiet_;
    VideoDecoder decoder_;
    FrameConverter converter_;
  };

  static VideoIndex index_of(const Content& content, const media::ClipLimits& limits,
                             Header& header, const CancelFlag& is_cancelled) {
    VideoTrack track(content);
    const Size stated{track.stream().codecpar->width, track.stream().codecpar->height};
    if (stated.area() > 0) media::check_picture_size(stated, limits.max_pixels);
    return {track, limits, header, is_cancelled};
  }

  std::function<Content()> content_;
  int64_t max_pixels_ = 0;  ///< The most that any frame after the first may have.
  media::Background background_;
  Header header_;
  VideoIndex index_;
  Display display_;
};

}  // namespace

bool has_video(const Content& content) {
  const Quiet quiet;
  if (!ffmpeg::Input(content).probe().may_have_video || is_of_another_brand(content)) return false;
  const ffmpeg::Input input(content);
  return ffmpeg::track_to_play(*input.open(), AVMEDIA_TYPE_VIDEO) != nullptr;
}

bool holds_video(const Content& content) try {
  const Quiet quiet;
  if (!ffmpeg::Input(content).probe().is_certain) return false;
  try_container_in_child(content, kNeverCancelled);
  return has_video(content);
} catch (const Failure&) {
  return true;
}

bool is_mp4(const Content& content) {
  const Quiet quiet;
  const AVInputFormat* const format = ffmpeg::Input(content).probe().format;
  return format != nullptr && format == av_find_input_format("mov");
}

void open_container(const Content& content) {
  const Quiet quiet;
  ffmpeg::Input(content).open();
}

std::unique_ptr<media::Clip> open_video(const Content& content, const media::ClipLimits& limits,
                                        const media::Background& background,
                                        const CancelFlag& is_cancelled) {
  const Quiet quiet;
  return std::make_unique<VideoFile>(content, limits, background, is_cancelled);
}

std::string date_of_recording(const Content& content) {
  const Quiet quiet;
  const ffmpeg::Input input(content);
  const auto container = input.open();
  const auto tag = [&](const char* key) {
    const AVDictionaryEntry* const entry = av_dict_get(container->metadata, key, nullptr, 0);
    return entry != nullptr ? entry->value : "";
  };
  // Apple's tag has the time of the place, where the usual one has UTC.
  std::string date = date_in(tag("com.apple.quicktime.creationdate"));
  int64_t time = 0;
  if (date.empty() && av_parse_time(&time, tag("creation_time"), 0) >= 0)
    date = local_date(time / AV_TIME_BASE);
  return date;
}

bool needs_more_than_decoding(const Content& content) {
  const Quiet quiet;
  return has_video(content) &&
         VideoFile(content, {HUGE_VAL, media::kMaxPixels}, {}, kNeverCancelled)
             .needs_more_than_decoding();
}

}  // namespace percepta::io
