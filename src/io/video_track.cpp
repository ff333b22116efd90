#include "io/video_track.h"

#include <algorithm>

#include "base/error.h"

namespace percepta::io {
namespace {

int64_t time_of(const AVPacket& packet) {
  return packet.pts != AV_NOPTS_VALUE ? packet.pts : packet.dts;
}

}  // namespace

VideoTrack::VideoTrack(const Content& content)
    : input_(content),
      container_(input_.open()),
      stream_(ffmpeg::track_to_play(*container_, AVMEDIA_TYPE_VIDEO)) {
  if (stream_ == nullptr) fail(Fault::kInput, "the file changed while it was read; try again");
  // The other tracks are read only where one length is stated for all, to tell if the file is cut.
  for (AVStream* other : ffmpeg::streams_of(*container_)) {
    if (other != stream_ && !ffmpeg::is_one_of(*container_, "matroska,flv,asf"))
      other->discard = AVDISCARD_ALL;
  }
  // DivX and Xvid pack a B-frame into the packet before its own.
  const AVBitStreamFilter* const filter = av_bsf_get_by_name("mpeg4_unpack_bframes");
  if (stream_->codecpar->codec_id != AV_CODEC_ID_MPEG4 || filter == nullptr) return;
  AVBSFContext* unpacker = nullptr;
  ffmpeg::checked(av_bsf_alloc(filter, &unpacker));
  unpacker_.reset(unpacker);
  ffmpeg::checked(avcodec_parameters_copy(unpacker->par_in, stream_->codecpar));
  ffmpeg::checked(av_bsf_init(unpacker));
  ffmpeg::checked(avcodec_parameters_copy(stream_->codecpar, unpacker->par_out));
}

int VideoTrack::read(AVPacket& packet) {
  while (true) {
    av_packet_unref(&packet);
    const int result = ffmpeg::unless_out_of_memory(av_read_frame(container_.get(), &packet));
    if (result < 0) return result;
    const AVStream& stream = *container_->streams[packet.stream_index];
    if (const int64_t time = time_of(packet); time != AV_NOPTS_VALUE) {
      const double end = static_cast<double>(time) + static_cast<double>(packet.duration);
      reached_ = std::max(reached_, end * av_q2d(stream.time_base));
    }
    if (&stream != stream_ || packet.size == 0) continue;
    if (!unpacker_ || (av_bsf_send_packet(unpacker_.get(), &packet) >= 0 &&
                       av_bsf_receive_packet(unpacker_.get(), &packet) >= 0))
      return 0;
  }
}

VideoTrack::Bookmark VideoTrack::bookmark_of(const AVPacket& packet) const {
  // The times that FFmpeg infers in AVI and MPEG depend on where it began to read.
  const int64_t time = is_mpeg_stream()                        ? 0
                       : ffmpeg::is_one_of(*container_, "avi") ? packet.dts
                                                               : time_of(packet);
  return {packet.pos, time, packet.size};
}

bool VideoTrack::seek(const Bookmark& bookmark) {
  constexpr int64_t kRunUp = 1 << 16;  // A parser needs some bytes to find where frames begin.
  if (unpacker_) av_bsf_flush(unpacker_.get());
  if (is_mpeg_stream()) {
    return av_seek_frame(container_.get(), -1, std::max<int64_t>(bookmark.position - kRunUp, 0),
                         AVSEEK_FLAG_BYTE) >= 0;
  }
  return av_seek_frame(container_.get(), stream_->index, bookmark.time, AVSEEK_FLAG_BACKWARD) >= 0;
}

}  // namespace percepta::io
