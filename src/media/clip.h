// Frames with their times, from whatever source.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/cancellation.h"
#include "base/digest.h"
#include "media/image.h"

namespace percepta::media {

/// What a clip may have before it is refused.
struct ClipLimits {
  static constexpr int64_t kMostFrames = int64_t{1} << 22;

  double max_seconds = 0;
  int64_t max_pixels = 0;  ///< Of a frame.

  void check(double seconds, int64_t frames) const;
};

/// Decodes on its caller's thread. It must not outlive its clip.
class FrameReader {
 public:
  /// The pixels last only for the call. `is_damaged` says that they may not be what was recorded.
  using Take = std::function<void(ImageView pixels, bool is_damaged)>;

  virtual ~FrameReader() = default;
  /// Calls `take` with each of `frames`, which ascend and share a keyframe, or until it `stops`.
  virtual void read(std::span<const int64_t> frames, const Take& take,
                    const std::atomic<bool>& stops) = 0;
};

/// Safe from several threads, each with a reader of its own.
class Clip {
 public:
  struct Header {
    Size size;                   ///< Upright, in square pixels.
    std::vector<double> times;   ///< When each frame is first shown. They never fall.
    double end = 0;              ///< When the last frame ends, or 0 if nothing says.
    double stated_rate = 0;      ///< Frames a second as the container has it, or 0.
    int64_t decoding_bytes = 0;  ///< About what a reader takes.
    std::vector<std::string> warnings;
    int64_t largest_area = 0;  ///< The pixels of the largest stored frame, if that is known.
  };

  virtual ~Clip() = default;
  virtual const Header& header() const = 0;
  /// Frames with the same are decoded in one go. It never falls as `frame` rises.
  virtual int64_t keyframe_of(int64_t frame) const = 0;
  /// How many pictures a reader decodes from that frame's keyframe on, hidden ones included.
  virtual int64_t frames_decoded_for(int64_t frame) const = 0;
  virtual std::unique_ptr<FrameReader> reader() const = 0;
  /// All that those frames depend on.
  virtual void add_to(Digest& digest, std::span<const int64_t> frames) const = 0;
};

}  // namespace percepta::media
