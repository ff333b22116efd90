#include "io/sound.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
#include <libswresample/swresample.h>
}

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <utility>

#include "base/error.h"
#include "media/spectrogram.h"

namespace percepta::io {
namespace {

/// FFmpeg has many more demuxers, some of which are playlists that open other files.
constexpr const char* kDemuxers = "wav,w64,flac,mp3,aac,mov,ogg,matroska,aiff";

template <class T, void (*kFree)(T**)>
struct Free {
  void operator()(T* object) const { kFree(&object); }
};

template <class T, void (*kFree)(T**)>
using Owned = std::unique_ptr<T, Free<T, kFree>>;

template <class T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

int checked(int result) {
  if (result >= 0) return result;
  if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
  std::array<char, AV_ERROR_MAX_STRING_SIZE> cause{};
  av_strerror(result, cause.data(), cause.size());
  fail(Fault::kInput, "the recording is damaged or cut short ({}); get a whole copy", cause.data());
}

/// Keeps FFmpeg from printing on this thread, but not on the host's.
class Quiet {
 public:
  Quiet() {
    [[maybe_unused]] static const bool kInstalled = (av_log_set_callback(log), true);
    ++depth();
  }
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet() { --depth(); }

 private:
  static int& depth() {
    thread_local int count = 0;
    return count;
  }
  static void log(void* context, int level, const char* format, va_list arguments) {
    if (depth() == 0) av_log_default_callback(context, level, format, arguments);
  }
};

/// Content as FFmpeg reads it.
class Stream {
 public:
  explicit Stream(const Content& content) : cursor_(content) {
    constexpr int kBufferBytes = 1 << 15;
    auto* buffer = allocated(static_cast<uint8_t*>(av_malloc(kBufferBytes)));
    context_ = avio_alloc_context(buffer, kBufferBytes, 0, &cursor_, read, nullptr, seek);
    if (context_ == nullptr) av_free(buffer);
    allocated(context_);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    av_free(context_->buffer);
    avio_context_free(&context_);
  }

  AVIOContext* context() const { return context_; }

  /// Null unless it is listed.
  const AVInputFormat* probe() const {
    const AVInputFormat* format = nullptr;
    const int score = av_probe_input_buffer2(context_, &format, "", nullptr, 0, 0);
    return score >= 0 && av_match_list(format->name, kDemuxers, ',') > 0 ? format : nullptr;
  }

 private:
  static int read(void* cursor, uint8_t* out, int capacity) {
    const int64_t count = static_cast<Cursor*>(cursor)->read(out, capacity);
    return count > 0 ? static_cast<int>(count) : count == 0 ? AVERROR_EOF : AVERROR(EIO);
  }

  static int64_t seek(void* cursor, int64_t offset, int whence) {
    auto& self = *static_cast<Cursor*>(cursor);
    return whence == AVSEEK_SIZE ? self.size() : self.seek(offset, whence);
  }

  Cursor cursor_;
  AVIOContext* context_ = nullptr;
};

/// Collects mono samples at the models' rate. A recording may change its form midway.
class Resampler {
 public:
  struct Form {
    int channels = 0;
    AVSampleFormat format = AV_SAMPLE_FMT_NONE;
    int rate = 0;
    bool operator==(const Form&) const = default;
  };

  explicit Resampler(int rate) : rate_(rate) {}

  void add(const Form& form, const uint8_t** planes, int count) {
    if (form != form_) start(form);
    convert(planes, count);
  }

  double seconds() const { return static_cast<double>(samples_.size()) / rate_; }
  void expect(double seconds) { samples_.reserve(std::llround((seconds + 1) * rate_)); }

  std::vector<float> finish() && {
    flush();
    return std::move(samples_);
  }

 private:
  void start(const Form& form) {
    constexpr int kLowestRate = 1000;
    constexpr int kHighestRate = 768000;
    constexpr int kMostChannels = 64;
    if (form.rate < kLowestRate || form.rate > kHighestRate || form.channels < 1 ||
        form.channels > kMostChannels) {
      fail(Fault::kInput,
           "{} channels at {} Hz are outside the limits of {} channels and {} to {} Hz",
           form.channels, form.rate, kMostChannels, kLowestRate, kHighestRate);
    }
    flush();
    form_ = form;
    AVChannelLayout mono{};
    av_channel_layout_default(&mono, 1);
    AVChannelLayout any{.order = AV_CHANNEL_ORDER_UNSPEC, .nb_channels = form.channels};
    SwrContext* context = nullptr;
    checked(swr_alloc_set_opts2(&context, &mono, AV_SAMPLE_FMT_FLT, rate_, &any, form.format,
                                form.rate, 0, nullptr));
    context_.reset(context);
    const std::vector<double> mean(form.channels, 1.0 / form.channels);
    checked(swr_set_matrix(context, mean.data(), form.channels));
    checked(swr_init(context));
  }

  void flush() {
    if (context_) convert(nullptr, 0);
  }

  void convert(const uint8_t** planes, int count) {
    const size_t before = samples_.size();
    const int room = checked(swr_get_out_samples(context_.get(), count));
    samples_.resize(before + room);
    auto* out = reinterpret_cast<uint8_t*>(samples_.data() + before);
    samples_.resize(before + checked(swr_convert(context_.get(), &out, room, planes, count)));
  }

  int rate_;
  Form form_;
  Owned<SwrContext, swr_free> context_;
  std::vector<float> samples_;
};

Owned<AVFormatContext, avformat_close_input> open_container(const Stream& stream) {
  const AVInputFormat* format = stream.probe();
  if (format == nullptr) fail(Fault::kInput, "this is not sound in {}", kSoundFormats);
  AVFormatContext* container = allocated(avformat_alloc_context());
  container->pb = stream.context();
  container->io_open = [](AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) {
    return AVERROR(EPERM);
  };
  checked(avformat_open_input(&container, "", format, nullptr));
  return Owned<AVFormatContext, avformat_close_input>(container);
}

/// The first stream of sound. No other, such as cover art, is ever decoded.
AVStream& choose_stream(const AVFormatContext& container) {
  AVStream* chosen = nullptr;
  for (AVStream* stream : std::span(container.streams, container.nb_streams)) {
    if (chosen == nullptr && stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO) chosen = stream;
    if (stream != chosen) stream->discard = AVDISCARD_ALL;
  }
  if (chosen == nullptr) fail(Fault::kInput, "the file holds no sound");
  return *chosen;
}

Owned<AVCodecContext, avcodec_free_context> open_decoder(const AVStream& stream) {
  const AVCodec* codec = avcodec_find_decoder(stream.codecpar->codec_id);
  if (codec == nullptr) {
    fail(Fault::kInput, "its codec, {}, cannot be decoded; save it as WAV or FLAC",
         avcodec_get_name(stream.codecpar->codec_id));
  }
  Owned<AVCodecContext, avcodec_free_context> decoder(allocated(avcodec_alloc_context3(codec)));
  checked(avcodec_parameters_to_context(decoder.get(), stream.codecpar));
  decoder->pkt_timebase = stream.time_base;
  checked(avcodec_open2(decoder.get(), codec, nullptr));
  return decoder;
}

/// Calls `take` with each packet of the stream.
template <class Take>
void read_packets(AVFormatContext& container, const AVStream& stream, const Take& take) {
  const Owned<AVPacket, av_packet_free> packet(allocated(av_packet_alloc()));
  for (int result = 0; (result = av_read_frame(&container, packet.get())) != AVERROR_EOF;
       av_packet_unref(packet.get())) {
    checked(result);
    if (packet->stream_index == stream.index && packet->size > 0) take(*packet);
  }
}

/// The length in seconds as the container tells it. Fails if that is over `max_seconds`.
double measure(const Content& content, double max_seconds) {
  const Stream source(content);
  const auto container = open_container(source);
  const AVStream& stream = choose_stream(*container);
  const auto seconds_of = [&](int64_t ticks) {
    return static_cast<double>(std::max<int64_t>(ticks, 0)) * av_q2d(stream.time_base);
  };
  const std::string_view format = container->iformat->name;
  // These tell when the sound ends, which is late in a capture from a broadcast, or after a pause.
  const bool has_timeline = format == "ogg" || format.starts_with("mov");
  double seconds = has_timeline ? 0 : seconds_of(stream.duration);
  if (format == "wav" && stream.codecpar->bit_rate > 0) {
    // One that was written to a pipe claims no length, or the greatest there is.
    const double room =
        8.0 * static_cast<double>(content.size()) / static_cast<double>(stream.codecpar->bit_rate);
    if (seconds == 0 || seconds > room) seconds = room;
  }
  check_length(seconds, max_seconds);
  seconds = 0;
  double latest = 0;
  read_packets(*container, stream, [&](const AVPacket& packet) {
    // Either may be too long: a length is miscounted for Opus in WebM and wraps if negative, and
    // both can span a pause. Too little does no harm, since decoding is checked as well.
    constexpr double kLongestPacket = 2;
    const double step = seconds_of(packet.pts) - std::exchange(latest, seconds_of(packet.pts));
    const double length = std::min(seconds_of(packet.duration), step);
    if (length > 0 && length <= kLongestPacket) seconds += length;
    check_length(seconds - 1, max_seconds);  // Codecs pad their first and last packets.
  });
  return seconds;
}

}  // namespace

bool is_sound(const Content& content) {
  const Quiet quiet;
  return Stream(content).probe() != nullptr;
}

bool has_video(const Content& content) {
  const Quiet quiet;
  const Stream source(content);
  const auto container = open_container(source);
  return std::any_of(container->streams, container->streams + container->nb_streams,
                     [](const AVStream* stream) {
                       return stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
                              (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
                     });
}

std::vector<float> decode_sound(const Content& content, int rate, double max_seconds) {
  const Quiet quiet;
  Resampler resampler(rate);
  resampler.expect(measure(content, max_seconds));
  const Stream source(content);
  const auto container = open_container(source);
  const AVStream& stream = choose_stream(*container);
  const auto decoder = open_decoder(stream);
  const Owned<AVFrame, av_frame_free> frame(allocated(av_frame_alloc()));

  const auto decode = [&](const AVPacket* next) {
    checked(avcodec_send_packet(decoder.get(), next));
    for (int result = 0;
         (result = avcodec_receive_frame(decoder.get(), frame.get())) != AVERROR(EAGAIN) &&
         result != AVERROR_EOF;) {
      checked(result);
      resampler.add({frame->ch_layout.nb_channels, static_cast<AVSampleFormat>(frame->format),
                     frame->sample_rate},
                    const_cast<const uint8_t**>(frame->extended_data), frame->nb_samples);
      check_length(resampler.seconds(), max_seconds);
    }
  };
  read_packets(*container, stream, [&](const AVPacket& packet) { decode(&packet); });
  decode(nullptr);
  return std::move(resampler).finish();
}

std::vector<float> resample(std::span<const float> samples, int from_rate, int to_rate) {
  constexpr size_t kChunk = 1 << 20;
  const Quiet quiet;
  Resampler resampler(to_rate);
  for (size_t first = 0; first < samples.size(); first += kChunk) {
    const auto* plane = reinterpret_cast<const uint8_t*>(&samples[first]);
    resampler.add({1, AV_SAMPLE_FMT_FLT, from_rate}, &plane,
                  static_cast<int>(std::min(kChunk, samples.size() - first)));
  }
  std::vector<float> result = std::move(resampler).finish();
  result.resize(resampled_count(std::ssize(samples), from_rate, to_rate));
  return result;
}

}  // namespace percepta::io
