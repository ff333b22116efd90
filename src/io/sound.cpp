#include "io/sound.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "io/sound_decoder.h"

namespace percepta::io {
namespace {

using ffmpeg::allocated;
using ffmpeg::checked;
using ffmpeg::Input;
using ffmpeg::Owned;
using ffmpeg::Quiet;
using ffmpeg::streams_of;

bool carries_sound(const AVStream* stream) {
  return stream->codecpar->codec_type == AVMEDIA_TYPE_AUDIO;
}

/// Chooses the track that a player would play. No other stream, such as cover art, is ever decoded.
AVStream& choose_stream(const AVFormatContext& container) {
  AVStream* const chosen = ffmpeg::track_to_play(container, AVMEDIA_TYPE_AUDIO);
  if (chosen == nullptr) fail(Fault::kInput, "the file holds no audio");
  for (AVStream* stream : streams_of(container)) {
    if (stream != chosen) stream->discard = AVDISCARD_ALL;
  }
  return *chosen;
}

/// Calls `take` with each packet of the stream. Returns the error that ended reading early, or 0.
template <class Take>
int read_packets(AVFormatContext& container, const AVStream& stream, const CancelFlag& is_cancelled,
                 const Take& take) {
  const Owned<AVPacket, av_packet_free> packet(allocated(av_packet_alloc()));
  int result = 0;
  for (; (result = av_read_frame(&container, packet.get())) >= 0; av_packet_unref(packet.get())) {
    fail_if_cancelled(is_cancelled);
    if (packet->stream_index == stream.index && packet->size > 0) take(*packet);
  }
  return result == AVERROR_EOF ? 0 : ffmpeg::unless_out_of_memory(result);
}

/// The length in seconds as the container tells it. Fails if that is over `max_seconds`.
double stated_seconds(const Content& content, double max_seconds, const CancelFlag& is_cancelled) {
  const Input source(content);
  const auto container = source.open();
  const AVStream& stream = choose_stream(*container);
  const auto seconds_of = [&](int64_t ticks) {
    return static_cast<double>(std::max<int64_t>(ticks, 0)) * av_q2d(stream.time_base);
  };
  const std::string_view format = container->iformat->name;
  // These tell when the sound ends, which is late in a capture from a broadcast, or after a pause.
  const bool has_timeline = ffmpeg::is_one_of(*container, "ogg,mov,mpegts,mpeg,flv,asf");
  double seconds = has_timeline ? 0 : seconds_of(stream.duration);
  if (format == "wav" && stream.codecpar->bit_rate > 0) {
    // One that was written to a pipe claims no length, or the greatest there is.
    const double room =
        8.0 * static_cast<double>(content.size()) / static_cast<double>(stream.codecpar->bit_rate);
    if (seconds == 0 || seconds > room) seconds = room;
  }
  check_length(seconds - 1, max_seconds);  // Codecs pad their first and last packets.
  seconds = 0;
  double latest = 0;
  read_packets(*container, stream, is_cancelled, [&](const AVPacket& packet) {
    // Either may be too long: a length is miscounted for Opus in WebM and wraps if negative, and
    // both can span a pause. Too little does no harm, since decoding is checked as well.
    constexpr double kLongestPacket = 2;
    const double step = seconds_of(packet.pts) - std::exchange(latest, seconds_of(packet.pts));
    const double length = std::min(seconds_of(packet.duration), step);
    if (length > 0 && length <= kLongestPacket) seconds += length;
    check_length(seconds - 1, max_seconds);
  });
  return seconds;
}

/// Where the header says that the stream ends, or 0.
double announced_seconds(const Content& content, const AVFormatContext& container,
                         const AVStream& stream) {
  if (std::string_view(container.iformat->name) == "wav") {
    // FFmpeg cuts the announced length down to the file's.
    constexpr uint32_t kLeastPlaceholder = 0x7FFF0000;  // Of one that was written to a pipe.
    uint32_t bytes = 0;
    content.read(4, sizeof bytes, &bytes);
    if (bytes >= kLeastPlaceholder || bytes <= content.size() || stream.codecpar->bit_rate <= 0)
      return 0;
    return 8.0 * bytes / static_cast<double>(stream.codecpar->bit_rate);
  }
  // The length of MPEG's streams is only estimated, and ASF gives each track that of the longest.
  if (ffmpeg::is_one_of(container, "mpegts,mpeg,dv") ||
      (ffmpeg::is_one_of(container, "asf") && container.nb_streams > 1))
    return 0;
  if (stream.duration > 0) return ffmpeg::stated_seconds(stream);
  return container.nb_streams == 1 && container.duration > 0
             ? static_cast<double>(container.duration) / AV_TIME_BASE
             : 0;
}

/// With `counts`, the packets that can be counted are not decoded.
SoundLength read_into(Mixer& mixer, const Content& content, double max_seconds, bool counts,
                      const std::atomic<bool>& is_cancelled) {
  const Quiet quiet;
  const double seconds = stated_seconds(content, max_seconds, is_cancelled);
  if (!counts) mixer.expect(seconds);
  const Input source(content);
  const auto container = source.open();
  const AVStream& stream = choose_stream(*container);
  const double announced = announced_seconds(content, *container, stream);
  SoundDecoder decoder(stream, mixer, max_seconds);
  PacketCounter counter(stream, decoder, mixer);
  // These two are on the container's timeline, which may have gaps.
  std::optional<double> start;
  double reached = 0;
  const int reading_error =
      read_packets(*container, stream, is_cancelled, [&](const AVPacket& packet) {
        if (counts) {
          counter.add(packet);
        } else {
          decoder.decode(&packet);
        }
        if (packet.pts == AV_NOPTS_VALUE) return;
        if (!start) start = static_cast<double>(packet.pts) * av_q2d(stream.time_base);
        // An Ogg file that trims more than its last packet gives that a negative length, wrapped.
        const int64_t duration = packet.duration <= INT32_MAX ? packet.duration : 0;
        const double end = static_cast<double>(packet.pts) + static_cast<double>(duration);
        reached = std::max(reached, end * av_q2d(stream.time_base));
      });
  counter.finish();
  decoder.decode(nullptr);
  if (mixer.seconds() == 0) checked(std::min(decoder.first_error(), reading_error));

  Recording recording;
  if (decoder.first_error() != 0) recording.warnings.push_back(decoder.what_was_skipped());
  // FFmpeg passes over an Ogg page with a wrong checksum, and reports nothing.
  const double gaps = reached - start.value_or(reached) - mixer.seconds();
  if (decoder.first_error() == 0 && gaps > 2 * kCodecPadding) {
    recording.warnings.push_back(fmt::format(
        "it has gaps of {:.2f} s in all, from pauses or from damage, which are left out", gaps));
  }
  if (announced > std::max(reached, mixer.seconds()) + 2 * kCodecPadding) {
    recording.warnings.push_back(
        fmt::format("it holds {:.2f} of the {:.2f} s that its header announces; it may be "
                    "only partly downloaded, or damaged",
                    mixer.seconds(), announced));
  } else if (reading_error != 0) {
    recording.warnings.push_back(
        fmt::format("it cannot be read past {:.2f} s ({}), so any rest is skipped", mixer.seconds(),
                    ffmpeg::cause_of(reading_error)));
  }
  const int64_t skipped = mixer.skipped();
  recording.samples = mixer.finish();
  SoundLength length{std::ssize(recording.samples) + skipped,
                     decoder.stored_samples() + counter.counted_samples()};
  if (counter.counted_samples() == 0) length.recording = std::move(recording);
  return length;
}

/// Whether channels cancel is known only at the end, so such a recording is decoded twice.
SoundLength read_sound(const Content& content, int rate, double max_seconds, bool counts,
                       const std::atomic<bool>& is_cancelled) {
  Mixer all(rate);
  SoundLength length = read_into(all, content, max_seconds, counts, is_cancelled);
  if (!length.recording || !all.channels_cancel()) return length;
  length = {};
  Mixer one(rate, all.loudest_channel());
  length = read_into(one, content, max_seconds, false, is_cancelled);
  length.recording.value().warnings.emplace_back(
      "its channels are in opposite phase and would cancel, so the loudest is encoded");
  return length;
}

}  // namespace

bool is_sound(const Content& content) {
  const Quiet quiet;
  return Input(content).probe().format != nullptr;
}

bool holds_sound(const Content& content) try {
  const Quiet quiet;
  if (!Input(content).probe().is_certain) return false;
  const Input source(content);
  return std::ranges::any_of(streams_of(*source.open()), carries_sound);
} catch (const Failure&) {
  return true;  // It is damaged, which planning will say.
}

int sound_track_count(const Content& content) try {
  const Quiet quiet;
  if (!is_sound(content)) return 0;
  const Input source(content);
  return static_cast<int>(std::ranges::count_if(streams_of(*source.open()), carries_sound));
} catch (const Failure&) {
  return 0;
}

bool has_cancelling_channels(const Content& content) {
  constexpr int kRate = 1000;  // The samples are not needed, so they should take little memory.
  if (!is_sound(content)) return false;
  Mixer mixer(kRate);
  read_into(mixer, content, HUGE_VAL, false, false);
  return mixer.channels_cancel();
}

Recording decode_sound(const Content& content, int rate, double max_seconds,
                       const std::atomic<bool>& is_cancelled) {
  return read_sound(content, rate, max_seconds, false, is_cancelled).recording.value();
}

SoundLength measure_sound(const Content& content, int rate, double max_seconds,
                          const CancelFlag& is_cancelled) {
  return read_sound(content, rate, max_seconds, true, is_cancelled);
}

std::vector<float> resample(std::span<const float> samples, int from_rate, int to_rate) {
  constexpr size_t kChunk = 1 << 20;
  const Quiet quiet;
  Mixer mixer(to_rate);
  for (size_t first = 0; first < samples.size(); first += kChunk) {
    const auto* plane = reinterpret_cast<const uint8_t*>(&samples[first]);
    mixer.add({1, AV_SAMPLE_FMT_FLT, from_rate}, &plane,
              static_cast<int>(std::min(kChunk, samples.size() - first)));
  }
  std::vector<float> result = mixer.finish();
  result.resize(resampled_count(std::ssize(samples), from_rate, to_rate));
  return result;
}

}  // namespace percepta::io
