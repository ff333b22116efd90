#include "io/ffmpeg.h"

extern "C" {
#include <libavutil/avstring.h>
}

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"

namespace percepta::io::ffmpeg {
namespace {

/// FFmpeg has many more demuxers, some of which are playlists that open other files.
constexpr const char* kOfVideo = "mov,matroska,avi,mpegts,mpeg,flv,asf,dv,ogg,mxf";
constexpr const char* kOfSound = "wav,w64,flac,mp3,aac,aiff,amr,caf,au,ac3,eac3,wv";

thread_local int quiet_depth = 0;
thread_local Complaints* complaints = nullptr;

void log(void* context, int level, const char* format, va_list arguments) {
  if (complaints != nullptr && context == complaints->of && level <= AV_LOG_ERROR)
    complaints->has_any = true;
  if (quiet_depth == 0) av_log_default_callback(context, level, format, arguments);
}

int read(void* cursor, uint8_t* out, int capacity) {
  const int64_t count = static_cast<Cursor*>(cursor)->read(out, capacity);
  return count > 0 ? static_cast<int>(count) : count == 0 ? AVERROR_EOF : AVERROR(EIO);
}

int64_t seek(void* cursor, int64_t offset, int whence) {
  auto& self = *static_cast<Cursor*>(cursor);
  return whence == AVSEEK_SIZE ? self.size() : self.seek(offset, whence);
}

}  // namespace

std::string cause_of(int result) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> cause{};
  // Some demuxers return a bare -1, which would read as "Operation not permitted".
  av_strerror(result == -1 ? AVERROR_INVALIDDATA : result, cause.data(), cause.size());
  return cause.data();
}

int unless_out_of_memory(int result) {
  if (result != AVERROR(ENOMEM)) return result;
  if (errno == ENOMEM) throw std::bad_alloc();
  return AVERROR_INVALIDDATA;
}

int checked(int result, std::string_view safe_format) {
  if (result >= 0) return result;
  result = unless_out_of_memory(result);
  if (result == AVERROR_PATCHWELCOME) {
    fail(Fault::kInput, "it uses a feature that FFmpeg {} lacks; save it as {}", av_version_info(),
         safe_format);
  }
  fail(Fault::kInput, "the file is damaged or truncated ({}); get a complete copy",
       cause_of(result));
}

Quiet::Quiet() {
  [[maybe_unused]] static const bool kInstalled = (av_log_set_callback(log), true);
  ++quiet_depth;
  errno = 0;
}

Quiet::~Quiet() { --quiet_depth; }

Complaints::Complaints(const AVFormatContext& container) : of(&container) { complaints = this; }
Complaints::~Complaints() { complaints = nullptr; }

Input::Input(const Content& content) : cursor_(content) {
  constexpr int kBufferBytes = 1 << 15;
  auto* buffer = allocated(static_cast<uint8_t*>(av_malloc(kBufferBytes)));
  context_ = avio_alloc_context(buffer, kBufferBytes, 0, &cursor_, read, nullptr, seek);
  if (context_ == nullptr) av_free(buffer);
  allocated(context_);
}

Input::~Input() {
  av_free(context_->buffer);
  avio_context_free(&context_);
}

Input::Guess Input::probe() const {
  const AVInputFormat* format = nullptr;
  const int score = av_probe_input_buffer2(context_, &format, "", nullptr, 0, 0);
  if (score < 0) return {};
  const bool may_have_video = av_match_list(format->name, kOfVideo, ',') > 0;
  if (!may_have_video && av_match_list(format->name, kOfSound, ',') <= 0) return {};
  return {format, score >= AVPROBE_SCORE_RETRY, may_have_video};
}

Owned<AVFormatContext, avformat_close_input> Input::open() const {
  const AVInputFormat* format = probe().format;
  if (format == nullptr) fail(Fault::kInput, "the file changed while it was read; try again");
  AVFormatContext* container = allocated(avformat_alloc_context());
  container->pb = context_;
  container->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  checked(avformat_open_input(&container, "", format, nullptr));
  Owned<AVFormatContext, avformat_close_input> opened(container);
  if (is_one_of(*opened, "mpegts,mpeg,flv,dv")) {
    // MPEG streams, FLV and DV list their tracks only among their packets. A whitelist of no codecs
    // keeps FFmpeg from decoding any track while it looks for them.
    opened->codec_whitelist = allocated(av_strdup("none"));
    checked(avformat_find_stream_info(container, nullptr));
  }
  return opened;
}

bool is_one_of(const AVFormatContext& container, const char* demuxers) {
  return av_match_list(container.iformat->name, demuxers, ',') > 0;
}

AVStream* track_to_play(const AVFormatContext& container, AVMediaType type) {
  const auto merit_of = [&](const AVStream* stream) {
    if (stream->codecpar->codec_type != type ||
        (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0)
      return 0;
    return 1 + ((stream->disposition & AV_DISPOSITION_DEFAULT) != 0 ? 1 : 0) +
           (avcodec_find_decoder(stream->codecpar->codec_id) != nullptr ? 2 : 0);
  };
  const std::span streams = streams_of(container);
  const auto best = std::ranges::max_element(streams, {}, merit_of);
  return best != streams.end() && merit_of(*best) > 0 ? *best : nullptr;
}

double stated_seconds(const AVStream& stream) {
  const bool is_known = stream.duration > 0 && stream.duration != UINT32_MAX;
  return is_known ? static_cast<double>(stream.duration) * av_q2d(stream.time_base) : 0;
}

Owned<AVCodecContext, avcodec_free_context> open_decoder(const AVStream& stream,
                                                         int64_t max_pixels) {
  const AVCodec* codec = avcodec_find_decoder(stream.codecpar->codec_id);
  const std::string_view safe_format =
      stream.codecpar->codec_type == AVMEDIA_TYPE_VIDEO ? kSafeVideo : kSafeSound;
  if (codec == nullptr) {
    fail(Fault::kInput, "its codec, {}, cannot be decoded; save it as {}",
         avcodec_get_name(stream.codecpar->codec_id), safe_format);
  }
  Owned<AVCodecContext, avcodec_free_context> decoder(allocated(avcodec_alloc_context3(codec)));
  checked(avcodec_parameters_to_context(decoder.get(), stream.codecpar));
  decoder->pkt_timebase = stream.time_base;
  decoder->thread_count = 1;
  decoder->max_pixels = max_pixels;  // dav1d reads the limit only as it opens.
  checked(avcodec_open2(decoder.get(), codec, nullptr), safe_format);
  return decoder;
}

}  // namespace percepta::io::ffmpeg
