// Opening content with FFmpeg's libraries.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

#include <memory>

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
/// Fails if it is negative, as for a damaged recording.
int checked(int result);

/// Keeps FFmpeg from printing on this thread, but not on the host's.
class Quiet {
 public:
  Quiet();
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet();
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
  };
  Guess probe() const;
  /// It must not outlive this.
  Owned<AVFormatContext, avformat_close_input> open() const;

 private:
  Cursor cursor_;
  AVIOContext* context_ = nullptr;
};

Owned<AVCodecContext, avcodec_free_context> open_decoder(const AVStream& stream);

}  // namespace percepta::io::ffmpeg
