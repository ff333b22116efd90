#include "io/sound_decoder.h"

#include <cmath>
#include <utility>

#include "io/sound.h"

namespace percepta::io {

int64_t SoundDecoder::decode(const AVPacket* packet) {
  int64_t samples = 0;
  int result = avcodec_send_packet(context_.get(), packet);
  while (result >= 0 && (result = avcodec_receive_frame(context_.get(), frame_.get())) >= 0) {
    mixer_.add({frame_->ch_layout.nb_channels, static_cast<AVSampleFormat>(frame_->format),
                frame_->sample_rate},
               const_cast<const uint8_t**>(frame_->extended_data), frame_->nb_samples);
    check_length(mixer_.seconds() - kCodecPadding, max_seconds_);
    samples += frame_->nb_samples;
    stored_samples_ += int64_t{frame_->nb_samples} * frame_->ch_layout.nb_channels;
  }
  if (result == AVERROR(EAGAIN) || result == AVERROR_EOF) return samples;
  result = ffmpeg::unless_out_of_memory(result);
  if (first_error_ == 0) {
    first_error_ = result;
    first_error_seconds_ = mixer_.seconds();
  }
  ++bad_packets_;
  return samples;
}

void SoundDecoder::prime(const AVPacket& packet) {
  int result = avcodec_send_packet(context_.get(), &packet);
  while (result >= 0) result = avcodec_receive_frame(context_.get(), frame_.get());
}

std::string SoundDecoder::what_was_skipped() const {
  return fmt::format(
      "data that does not decode as audio was skipped at {:.2f} s{}", first_error_seconds_,
      bad_packets_ > 1 ? fmt::format(", and in {} later packets", bad_packets_ - 1) : "");
}

PacketCounter::PacketCounter(const AVStream& stream, SoundDecoder& decoder, Mixer& mixer)
    : stream_(stream), decoder_(decoder), mixer_(mixer) {
  const AVCodecParameters& codec = *stream.codecpar;
  if (codec.codec_id == AV_CODEC_ID_VORBIS && codec.extradata_size > 0)
    vorbis_.reset(av_vorbis_parse_init(codec.extradata, codec.extradata_size));
}

int64_t PacketCounter::predict(const AVPacket& packet) {
  constexpr int64_t kAlwaysDecoded = 1 << 21;  // These samples take a few hundredths of a second.
  constexpr int64_t kPacketsForARule = 16;
  const bool is_early = decoder_.stored_samples() < kAlwaysDecoded;
  const int parsed = vorbis_ ? av_vorbis_parse_frame(vorbis_.get(), packet.data, packet.size) : 0;
  // A chained stream brings new headers, which the parser does not know.
  if (parsed < 0 || av_packet_get_side_data(&packet, AV_PKT_DATA_NEW_EXTRADATA, nullptr) != nullptr)
    vorbis_.reset();
  if (is_early || packet.side_data_elems > 0 || packet.flags != AV_PKT_FLAG_KEY) return 0;
  const AVCodecID codec = stream_.codecpar->codec_id;
  if (codec == AV_CODEC_ID_VORBIS) return std::max(parsed, 0);
  if (packets_alike_ < kPacketsForARule) return 0;
  // Matroska states a duration in whole milliseconds. Raw AAC states none, but never varies.
  const double tick = av_q2d(stream_.time_base) * mixer_.form().rate;
  const double difference =
      static_cast<double>(packet.duration) * tick - static_cast<double>(last_samples_);
  const bool is_alike = std::abs(difference) < std::max(0.999 * tick, 0.5) ||
                        (codec == AV_CODEC_ID_AAC && packet.duration == 0);
  return is_alike ? last_samples_ : 0;
}

void PacketCounter::decode(const AVPacket& packet) {
  if (last_counted_) {
    mixer_.skip(std::exchange(unmixed_samples_, 0));
    decoder_.prime(*std::exchange(last_counted_, nullptr));
  }
  const int64_t samples = decoder_.decode(&packet);
  packets_alike_ = samples == std::exchange(last_samples_, samples) ? packets_alike_ + 1 : 0;
}

void PacketCounter::add(const AVPacket& packet) {
  constexpr size_t kHeldBack = 4;
  held_back_.emplace_back(ffmpeg::allocated(av_packet_clone(&packet)));
  if (held_back_.size() <= kHeldBack) return;
  Packet oldest = std::move(held_back_.front());
  held_back_.pop_front();
  const int64_t samples = predict(*oldest);
  if (samples <= 0) return decode(*oldest);
  unmixed_samples_ += samples;
  counted_samples_ += samples * mixer_.form().channels;
  last_counted_ = std::move(oldest);
}

void PacketCounter::finish() {
  for (const Packet& packet : held_back_) decode(*packet);
}

}  // namespace percepta::io
