#include "io/video_index.h"

#include <algorithm>

#include "base/error.h"

namespace percepta::io {
namespace {

/// In seconds, since a stated length may include a codec's padding, or be rounded.
constexpr double kSlack = 1;

bool carries_frames(const AVStream* stream) {
  return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
         (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
}

/// Its tracks each state their length, where Matroska has one for all.
bool is_mp4(const AVFormatContext& container) {
  return std::string_view(container.iformat->name).starts_with("mov");
}

double seconds_of(int64_t ticks, const AVStream& stream) {
  return static_cast<double>(ticks) * av_q2d(stream.time_base);
}

/// Where the header says that it ends, or 0.
double announced_seconds(const VideoTrack& track) {
  if (is_mp4(track.container()))
    return seconds_of(std::max<int64_t>(track.stream().duration, 0), track.stream());
  return static_cast<double>(std::max<int64_t>(track.container().duration, 0)) / AV_TIME_BASE;
}

}  // namespace

AVStream* VideoTrack::find(const AVFormatContext& container) {
  const std::span streams = ffmpeg::streams_of(container);
  auto chosen = std::ranges::find_if(streams, [](const AVStream* stream) {
    return carries_frames(stream) && (stream->disposition & AV_DISPOSITION_DEFAULT) != 0;
  });
  if (chosen == streams.end()) chosen = std::ranges::find_if(streams, carries_frames);
  return chosen != streams.end() ? *chosen : nullptr;
}

VideoTrack::VideoTrack(const Content& content)
    : input_(content), container_(input_.open()), stream_(find(*container_)) {
  if (stream_ == nullptr) fail(Fault::kInput, "the file changed while it was read; try again");
  for (AVStream* other : ffmpeg::streams_of(*container_)) {
    if (other != stream_ && is_mp4(*container_)) other->discard = AVDISCARD_ALL;
  }
}

int VideoTrack::read(AVPacket& packet) {
  while (true) {
    av_packet_unref(&packet);
    const int result = av_read_frame(container_.get(), &packet);
    if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
    if (result < 0) return result;
    if (packet.pts == AV_NOPTS_VALUE) packet.pts = packet.dts;
    if (packet.pts == AV_NOPTS_VALUE) continue;
    const AVStream& stream = *container_->streams[packet.stream_index];
    reached_ =
        std::max(reached_, seconds_of(packet.pts, stream) + seconds_of(packet.duration, stream));
    if (&stream == stream_ && packet.size > 0) return 0;
  }
}

VideoIndex::VideoIndex(VideoTrack& track, const media::ClipLimits& limits,
                       media::Clip::Header& header) {
  const AVStream& stream = track.stream();
  const double announced = announced_seconds(track);
  const ffmpeg::Complaints complaints(track.container());
  const ffmpeg::Owned<AVPacket, av_packet_free> packet(ffmpeg::allocated(av_packet_alloc()));
  int64_t latest = INT64_MIN;
  double end = 0;
  double last_duration = 0;
  bool is_cut = false;
  int result = 0;
  while ((result = track.read(*packet)) >= 0) {
    is_cut = (packet->flags & AV_PKT_FLAG_CORRUPT) != 0;
    if (is_cut) continue;
    if ((packet->flags & AV_PKT_FLAG_KEY) != 0) {
      if (packet->pts < latest) {
        fail(Fault::kInput,
             "its times run backwards after {:.2f} s, as in files that were joined end to end; "
             "encode it again",
             seconds_of(latest, stream));
      }
      if (keyframes.empty() || packet->pts > keyframes.back()) keyframes.push_back(packet->pts);
    }
    // What comes before the first keyframe cannot be decoded, and an edit hides what it discards.
    if (keyframes.empty() || packet->pts < keyframes.front()) continue;
    if ((packet->flags & AV_PKT_FLAG_DISCARD) != 0) continue;
    frames.push_back(packet->pts);
    if (packet->pts > latest) {
      latest = packet->pts;
      last_duration = seconds_of(packet->duration, stream);
      end = seconds_of(latest, stream);
    }
    // The header's length is judged at once, so that a refusal need not wait for the packets.
    const double start = seconds_of(frames.front(), stream);
    limits.check(std::max(end - start, announced - std::max(start, 0.0) - kSlack),
                 std::max<int64_t>(std::ssize(frames), stream.nb_frames));
  }
  if (frames.empty())
    fail(Fault::kInput, "it holds no whole frame, so it is damaged or cut short; get a whole copy");

  std::ranges::sort(frames);
  frames.erase(std::ranges::unique(frames).begin(), frames.end());
  const double start = seconds_of(frames.front(), stream);
  header.times.reserve(frames.size());
  for (const int64_t pts : frames)
    header.times.push_back(seconds_of(av_sat_sub64(pts, frames.front()), stream));
  header.end = last_duration > 0 ? header.times.back() + last_duration : 0;
  limits.check(header.end - kSlack, 0);
  if (stream.avg_frame_rate.num > 0 && stream.avg_frame_rate.den > 0)
    header.stated_rate = av_q2d(stream.avg_frame_rate);

  // An edit may make an MP4 shorter than it says, but one that is cut always loses packets.
  const bool lacks_packets = is_cut || complaints.has_any || result != AVERROR_EOF;
  const bool is_short = announced > track.reached() + 0.5;
  if (is_short && (lacks_packets || !is_mp4(track.container()))) {
    header.warnings.push_back(
        fmt::format("it holds {:.2f} of the {:.2f} s that its header announces; it may be only "
                    "partly downloaded, or damaged",
                    end + last_duration - start, announced));
  } else if (lacks_packets) {
    header.warnings.emplace_back("parts of it are damaged or cut off, and are left out");
  }
}

int64_t VideoIndex::keyframe_of(int64_t frame) const {
  return std::ranges::upper_bound(keyframes, frames[frame]) - keyframes.begin() - 1;
}

}  // namespace percepta::io
