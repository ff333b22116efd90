// Opening content with FFmpeg's libraries.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

#include <memory>
#include <span>

#include "base/content.h"

namespace percepta::io::ffmpeg {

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

std::string cause_of(int result);

/// The formats that a message tells people to use instead.
inline constexpr std::string_view kSafeSound = "WAV or FLAC";
inline constexpr std::string_view kSafeVideo = "H.264 in MP4";

/// Throws if an allocation has failed. FFmpeg also reports a lack of memory, with no allocation
/// tried, when a damaged file states an absurd size; that is returned as damage.
int unless_out_of_memory(int result);

/// Fails if it is negative, as for a damaged file.
int checked(int result, std::string_view safe_format = kSafeSound);

inline std::span<AVStream*> streams_of(const AVFormatContext& container) {
  return {container.streams, container.nb_streams};
}

/// `demuxers` has FFmpeg's names, with commas between them.
bool is_one_of(const AVFormatContext& container, const char* demuxers);

/// The track that a player would choose: the default among those that can be decoded. Null if
/// there is none of that type. Cover art does not count.
AVStream* track_to_play(const AVFormatContext& container, AVMediaType type);

/// The length that a track's header states, or 0. A recorder may have left a placeholder there.
double stated_seconds(const AVStream& stream);

/// Keeps FFmpeg from printing on this thread, but not on the host's.
class Quiet {
 public:
  Quiet();
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet();
};

/// Notes whether a demuxer reports an error on this thread. Matroska's passes over damage, and
/// tells of it in no other way.
class Complaints {
 public:
  explicit Complaints(const AVFormatContext& container);
  Complaints(const Complaints&) = delete;
  Complaints& operator=(const Complaints&) = delete;
  ~Complaints();

  const AVFormatContext* const of;
  bool has_any = false;
};

/// Content as FFmpeg reads it.
class Input {
 public:
  explicit Input(const Content& content);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  struct Guess {
    const AVInputFormat* format = nullptr;  ///< Null unless it is listed.
    bool is_certain = false;
    bool may_have_video = false;
  };
  Guess probe() const;
  /// It must not outlive this.
  Owned<AVFormatContext, avformat_close_input> open() const;

 private:
  Cursor cursor_;
  AVIOContext* context_ = nullptr;
};

/// The decoder runs on its caller's thread, and takes a frame of over `max_pixels` for damage.
Owned<AVCodecContext, avcodec_free_context> open_decoder(const AVStream& stream,
                                                         int64_t max_pixels = INT_MAX);

}  // namespace percepta::io::ffmpeg
