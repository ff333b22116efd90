#pragma once

extern "C" {
#include <libavcodec/vorbis_parser.h>
}

#include <deque>

#include "io/mixer.h"

namespace percepta::io {

/// Lossy codecs add up to this many seconds of silence before and after the sound.
inline constexpr double kCodecPadding = 0.15;

/// Decodes the packets that it can, as a player does, and counts the others.
class SoundDecoder {
 public:
  SoundDecoder(const AVStream& stream, Mixer& mixer, double max_seconds)
      : context_(ffmpeg::open_decoder(stream)), mixer_(mixer), max_seconds_(max_seconds) {}

  /// Returns how many samples the packet gave in each channel. A null packet ends the stream.
  int64_t decode(const AVPacket* packet);
  /// Decodes a packet and drops its samples, since the next packet's length may depend on it.
  void prime(const AVPacket& packet);

  /// The samples so far, in all channels together.
  int64_t stored_samples() const { return stored_samples_; }
  int first_error() const { return first_error_; }
  std::string what_was_skipped() const;

 private:
  ffmpeg::Owned<AVCodecContext, avcodec_free_context> context_;
  ffmpeg::Owned<AVFrame, av_frame_free> frame_{ffmpeg::allocated(av_frame_alloc())};
  Mixer& mixer_;
  double max_seconds_;
  int64_t stored_samples_ = 0;
  int first_error_ = 0;
  double first_error_seconds_ = 0;
  int64_t bad_packets_ = 0;
};

/// Finds a recording's length with little decoding. Most codecs have packets of one length, which
/// the first packets show. Later packets that state that length are only counted. The last few are
/// always decoded, since containers trim them.
class PacketCounter {
 public:
  PacketCounter(const AVStream& stream, SoundDecoder& decoder, Mixer& mixer);

  void add(const AVPacket& packet);
  void finish();
  /// The samples that were counted and not decoded, in all channels together.
  int64_t counted_samples() const { return counted_samples_; }

 private:
  using Packet = ffmpeg::Owned<AVPacket, av_packet_free>;

  /// How many samples the packet will give, or 0 if only decoding can tell. It must see each
  /// packet.
  int64_t predict(const AVPacket& packet);
  void decode(const AVPacket& packet);

  const AVStream& stream_;
  SoundDecoder& decoder_;
  Mixer& mixer_;
  std::deque<Packet> held_back_;
  Packet last_counted_;
  int64_t unmixed_samples_ = 0;  ///< Counted since the last packet that was decoded.
  int64_t counted_samples_ = 0;
  int64_t last_samples_ = 0;   ///< What the last packet that was decoded gave.
  int64_t packets_alike_ = 0;  ///< How many packets in a row before it gave the same.
  /// Vorbis's packets vary in length, which containers state wrongly, but its parser can tell.
  ffmpeg::Owned<AVVorbisParseContext, av_vorbis_parse_free> vorbis_;
};

}  // namespace percepta::io
