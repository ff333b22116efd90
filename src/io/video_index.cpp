#include "io/video_index.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"

namespace percepta::io {
namespace {

using ffmpeg::is_one_of;

/// In seconds, since a stated length may include a codec's padding, or be rounded.
constexpr double kSlack = 1;
/// In seconds. A longer leap of an MPEG stream's clock is a break in the recording.
constexpr double kLongestGap = 10;

/// Where the header says that the track ends, or 0.
double announced_seconds(const VideoTrack& track) {
  const AVFormatContext& container = track.container();
  const AVStream& stream = track.stream();
  if (is_one_of(container, "mov,mxf")) return ffmpeg::stated_seconds(stream);
  if (is_one_of(container, "avi"))
    return static_cast<double>(stream.nb_frames) * av_q2d(stream.time_base);
  if (!is_one_of(container, "matroska,flv")) return 0;
  return static_cast<double>(std::max<int64_t>(container.duration, 0)) / AV_TIME_BASE;
}

/// An MP4 lists its packets, so a refusal need not wait until they have been read.
void check_listed_length(const VideoTrack& track, const media::ClipLimits& limits) {
  AVStream* const stream = &track.stream();
  const int count = avformat_index_get_entries_count(stream);
  if (count == 0 || !is_one_of(track.container(), "mov")) return;
  const auto seconds_at = [&](int entry) {
    return static_cast<double>(avformat_index_get_entry(stream, entry)->timestamp) *
           av_q2d(stream->time_base);
  };
  limits.check(std::min(seconds_at(count - 1) - seconds_at(0), announced_seconds(track)) - kSlack,
               count);
}

/// FFmpeg's parser for VP9 tells no size, so this reads a keyframe's uncompressed header as section
/// 6.2 of VP9's specification gives it. The size is empty for any other frame.
Size size_of_vp9_keyframe(const AVPacket& packet) {
  constexpr int kMarker = 2;
  constexpr int kSyncCode = 0x498342;
  constexpr int kRgbSpace = 7;
  int position = 0;
  const auto read = [&](int bits) {
    int value = 0;
    for (const int end = position + bits; position < end; ++position) {
      const int byte = position / 8 < packet.size ? packet.data[position / 8] : 0;
      value = 2 * value + (byte >> (7 - position % 8) & 1);
    }
    return value;
  };
  if (read(2) != kMarker) return {};
  const bool may_have_full_chroma = read(1) != 0;
  const bool is_deep = read(1) != 0;
  if (may_have_full_chroma && is_deep) read(1);
  if (read(2) != 0) return {};  // It shows an earlier frame again, or is no keyframe.
  read(2);
  if (read(24) != kSyncCode) return {};
  if (is_deep) read(1);
  const bool is_rgb = read(3) == kRgbSpace;
  if (!is_rgb) read(1);
  if (may_have_full_chroma) read(is_rgb ? 1 : 3);
  return {read(16) + 1, read(16) + 1};
}

/// Reads the headers of a codec's pictures, which know their order better than some containers.
class PictureParser {
 public:
  explicit PictureParser(const AVStream& stream)
      : codec_(stream.codecpar->codec_id),
        parser_(av_parser_init(codec_), av_parser_close),
        context_(ffmpeg::allocated(avcodec_alloc_context3(nullptr))) {
    ffmpeg::checked(avcodec_parameters_to_context(context_.get(), stream.codecpar));
    if (parser_) parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
  }

  /// The parser keeps state, so it must be given every packet in turn. The result's `is_key` is set
  /// only if the bitstream says so.
  media::PacketFacts operator()(const AVPacket& packet) {
    // The parser would misread what follows new parameters.
    if (av_packet_get_side_data(&packet, AV_PKT_DATA_NEW_EXTRADATA, nullptr) != nullptr)
      parser_.reset();
    if (!parser_) return {};
    uint8_t* data = nullptr;
    int size = 0;
    av_parser_parse2(parser_.get(), context_.get(), &data, &size, packet.data, packet.size,
                     AV_NOPTS_VALUE, AV_NOPTS_VALUE, -1);
    const AVPictureStructure field = parser_->picture_structure;
    const bool is_field =
        codec_ == AV_CODEC_ID_H264 &&
        (field == AV_PICTURE_STRUCTURE_TOP_FIELD || field == AV_PICTURE_STRUCTURE_BOTTOM_FIELD);
    const bool is_second =
        is_field && open_field_ != AV_PICTURE_STRUCTURE_UNKNOWN && open_field_ != field;
    open_field_ = is_field && !is_second ? field : AV_PICTURE_STRUCTURE_UNKNOWN;
    return {.picture_order = picture_order(),
            .is_key = parser_->key_frame == 1 ||
                      (parser_->key_frame < 0 && parser_->pict_type == AV_PICTURE_TYPE_I),
            .is_second_field = is_second};
  }

  /// The size that the packet which was parsed last states. Some codecs never tell.
  Size size_of(const AVPacket& packet) const {
    if (codec_ == AV_CODEC_ID_VP9) return size_of_vp9_keyframe(packet);
    return parser_ ? Size{parser_->width, parser_->height} : Size();
  }

  bool was_b_frame() const { return parser_ && parser_->pict_type == AV_PICTURE_TYPE_B; }

 private:
  std::optional<int64_t> picture_order() {
    if (codec_ == AV_CODEC_ID_H264 || codec_ == AV_CODEC_ID_HEVC)
      return parser_->output_picture_number;
    if (codec_ != AV_CODEC_ID_MPEG1VIDEO && codec_ != AV_CODEC_ID_MPEG2VIDEO &&
        codec_ != AV_CODEC_ID_MPEG4)
      return std::nullopt;
    // The older codecs show their B-frames in turn, before the picture that was decoded last.
    constexpr int64_t kRoom = media::ClipLimits::kMostFrames + 2;
    if (was_b_frame()) return anchors_ * kRoom + b_frames_++;
    return ++anchors_ * kRoom + kRoom - 1;
  }

  AVCodecID codec_;
  std::unique_ptr<AVCodecParserContext, decltype(&av_parser_close)> parser_;
  ffmpeg::Owned<AVCodecContext, avcodec_free_context> context_;
  AVPictureStructure open_field_ = AV_PICTURE_STRUCTURE_UNKNOWN;
  int64_t anchors_ = 0;
  int64_t b_frames_ = 0;
};

/// One kind of timestamp of each packet. A missing one continues the pace of those before.
struct Timestamps {
  std::vector<double> values;
  int64_t missing = 0;
  /// A stamp that is this close to where the durations lead is replaced by that.
  double tolerance = 0;
  double last_duration = 0;

  void add(int64_t stamp, double duration) {
    const double last = values.empty() ? 0 : values.back();
    const double pace = values.size() > 1 ? last - values[values.size() - 2] : 0;
    missing += stamp == AV_NOPTS_VALUE ? 1 : 0;
    const double expected = last + (last_duration > 0 ? last_duration : std::max(pace, 1.0));
    const auto stated = static_cast<double>(stamp);
    const bool is_close = last_duration > 0 && std::abs(stated - expected) < tolerance;
    values.push_back(stamp == AV_NOPTS_VALUE || is_close ? expected : stated);
    last_duration = duration;
  }
};

/// All of a track's packets.
struct Scan {
  std::vector<media::PacketFacts> packets;
  std::vector<VideoIndex::Keyframe> keyframes;
  Size largest;
  double last_duration = 0;  ///< In ticks.
  bool has_unlisted_keyframe = false;
  bool lacks_packets = false;

  Scan(VideoTrack& track, const media::ClipLimits& limits, const CancelFlag& is_cancelled);

 private:
  void add_keyframe(const VideoTrack::Bookmark& bookmark);
};

void Scan::add_keyframe(const VideoTrack::Bookmark& bookmark) {
  if (keyframes.empty() || (bookmark.position >= 0 && bookmark != keyframes.back().bookmark))
    keyframes.push_back({static_cast<int32_t>(packets.size()), bookmark});
}

Scan::Scan(VideoTrack& track, const media::ClipLimits& limits, const CancelFlag& is_cancelled)
    : largest{track.stream().codecpar->width, track.stream().codecpar->height} {
  const ffmpeg::Complaints complaints(track.container());
  const ffmpeg::Owned<AVPacket, av_packet_free> packet(ffmpeg::allocated(av_packet_alloc()));
  const double tick = av_q2d(track.stream().time_base);
  PictureParser parse(track.stream());
  Timestamps shown;
  // In MPEG's streams, FFmpeg may give a small frame the stamp of a neighbour.
  Timestamps decoded{.tolerance = track.is_mpeg_stream() ? 0.25 / tick : 0};
  double seconds = 0;  // The length so far, without jumps or what an edit hides.
  double latest = -HUGE_VAL;
  bool is_cut = false;
  int result = 0;
  while ((result = track.read(*packet)) >= 0) {
    fail_if_cancelled(is_cancelled);
    media::PacketFacts facts = parse(*packet);
    if (const Size size = parse.size_of(*packet); size.area() > largest.area()) largest = size;
    // A B-frame that was packed with a keyframe inherits its flag.
    const bool is_listed = (packet->flags & AV_PKT_FLAG_KEY) != 0 && !parse.was_b_frame();
    facts.is_key = (is_listed || (facts.is_key && keyframes.empty())) && !facts.is_second_field;
    facts.is_hidden = (packet->flags & AV_PKT_FLAG_DISCARD) != 0;
    has_unlisted_keyframe |= facts.is_key && !is_listed;
    is_cut = (packet->flags & AV_PKT_FLAG_CORRUPT) != 0;
    if (facts.is_key) add_keyframe(track.bookmark_of(*packet));
    packets.push_back(facts);

    const auto duration = static_cast<double>(packet->duration);
    const double before = shown.values.empty() ? HUGE_VAL : shown.values.back();
    shown.add(packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts, duration);
    decoded.add(packet->dts, duration);
    // MPEG's streams stamp only some packets with the time at which they are shown.
    if (packet->pts == AV_NOPTS_VALUE && packet->dts != AV_NOPTS_VALUE && !facts.is_second_field)
      ++shown.missing;
    if (facts.is_hidden) continue;
    const double time = shown.values.back();
    if (time > std::exchange(latest, std::max(latest, time))) last_duration = duration;
    if (const double step = (time - before) * tick; std::abs(step) < kLongestGap) seconds += step;
    limits.check(seconds - kLongestGap, std::ssize(packets));
  }
  if (is_cut) packets.back().is_hidden = true;
  lacks_packets = is_cut || complaints.has_any || result != AVERROR_EOF;
  const Timestamps& times = shown.missing > decoded.missing ? decoded : shown;
  for (size_t i = 0; i < packets.size(); ++i) packets[i].time = times.values[i];
}

}  // namespace

VideoIndex::VideoIndex(VideoTrack& track, const media::ClipLimits& limits,
                       media::Clip::Header& header, const CancelFlag& is_cancelled) {
  const AVStream& stream = track.stream();
  const double tick = av_q2d(stream.time_base);
  const double announced = announced_seconds(track);
  check_listed_length(track, limits);
  Scan scan(track, limits, is_cancelled);
  largest = scan.largest;
  if (largest.area() > 0) media::check_picture_size(largest, limits.max_pixels);
  keyframes = std::move(scan.keyframes);
  order = media::FrameOrder(scan.packets, track.is_mpeg_stream() ? kLongestGap / tick : HUGE_VAL);
  order.is_repaired |= scan.has_unlisted_keyframe;
  if (order.frames.empty())
    fail(Fault::kInput,
         "it holds no whole frame, so it is damaged or truncated; get a complete copy");

  header.times.reserve(order.frames.size());
  for (const media::FrameOrder::Frame& frame : order.frames)
    header.times.push_back((frame.time - order.frames.front().time) * tick);
  // The other containers have no duration for a packet, and FFmpeg's guess may be a mere tick.
  const double last_duration =
      is_one_of(track.container(), "mov,matroska") ? scan.last_duration * tick : 0;
  header.end = last_duration > 0 ? header.times.back() + last_duration : 0;
  limits.check(std::max(header.times.back(), header.end - kSlack), 0);
  if (stream.avg_frame_rate.num > 0 && stream.avg_frame_rate.den > 0)
    header.stated_rate = av_q2d(stream.avg_frame_rate);

  // An edit may make an MP4 shorter than it says, but one that is cut always loses packets. An AVI
  // or an FLV counts the last frame's time, which may be long.
  const double last_gap = header.times.size() > 1 && last_duration == 0
                              ? header.times.back() - header.times[header.times.size() - 2]
                              : 0;
  const bool is_short = announced > track.reached() + last_gap + 0.5;
  if (is_short && (scan.lacks_packets || !is_one_of(track.container(), "mov"))) {
    header.warnings.push_back(
        fmt::format("it holds {:.2f} of the {:.2f} s that its header announces; it may be only "
                    "partly downloaded, or damaged",
                    header.times.back() + last_duration, announced));
  } else if (scan.lacks_packets) {
    header.warnings.emplace_back("parts of it are damaged or cut off, and are left out");
  }
}

int64_t VideoIndex::keyframe_of(int64_t frame) const {
  const auto rank_of = [&](const Keyframe& keyframe) { return order.ranks[keyframe.packet]; };
  return std::ranges::upper_bound(keyframes, order.frames[frame].rank, {}, rank_of) -
         keyframes.begin() - 1;
}

int64_t VideoIndex::packets_for(int64_t frame) const {
  const int32_t first = keyframes[std::max<int64_t>(keyframe_of(frame), 0)].packet;
  return std::max(order.frames[frame].last_packet - first + 1, 1);
}

}  // namespace percepta::io
