#include "media/clip.h"

#include "base/error.h"

namespace percepta::media {

void ClipLimits::check(double seconds, int64_t frames) const {
  if (seconds > max_seconds) {
    fail(Fault::kInput,
         "the video is over the limit of {:g} seconds; split it or raise the limit on seconds",
         max_seconds);
  }
  if (frames > kMostFrames)
    fail(Fault::kInput, "the video has more than {} frames; split it", kMostFrames);
}

}  // namespace percepta::media
