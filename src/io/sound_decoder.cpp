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
  if (result == AVERROR(ENOMEM)) throw std::bad_alloc();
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
      "data that does not decode as sound was skipped at {:.2f} s{}", first_error_seconds_,
      bad_packets_ > 1 ? fmt::format(", and in {} later packets", bad_packets_ - 1) : "");
}

double PacketCounter::stated_samples(const AVPacket& packet) const {
  return static_cast<double>(packet.duration) * av_q2d(time_base_) * mixer_.form().rate;
}

int64_t PacketCounter::predict(const AVPacket& packet) const {
  constexpr int64_t kAlwaysDecoded = 1 << 21;  // These samples take a few hundredths of a second.
  constexpr int kPacketsForARule = 16;
  constexpr double kLongestPacket = 1 << 20;
  const double stated = stated_samples(packet);
  if (decoder_.stored_samples() < kAlwaysDecoded || packet.side_data_elems > 0 ||
      packet.flags != AV_PKT_FLAG_KEY || stated > kLongestPacket)
    return 0;
  // Matroska states a duration in whole milliseconds, which suffice only to confirm a length.
  const double tick = av_q2d(time_base_) * mixer_.form().rate;
  if (as_before_ >= kPacketsForARule &&
      std::abs(stated - static_cast<double>(last_samples_)) < tick * 0.999)
    return last_samples_;
  return as_stated_ >= kPacketsForARule && tick < 1.001 ? std::llround(stated) : 0;
}

void PacketCounter::decode(const AVPacket& packet) {
  if (last_counted_) {
    mixer_.skip(std::exchange(unmixed_samples_, 0));
    decoder_.prime(*std::exchange(last_counted_, nullptr));
  }
  const int64_t samples = decoder_.decode(&packet);
  as_stated_ = samples == std::llround(stated_samples(packet)) ? as_stated_ + 1 : 0;
  as_before_ = samples == std::exchange(last_samples_, samples) ? as_before_ + 1 : 0;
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
