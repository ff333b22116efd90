// Takes the place of FFmpeg's BMP decoder in a build that has only libvips.
#include "io/bmp.h"

#include "base/error.h"

namespace percepta::io {

media::Image decode_bmp(const Content& /*content*/, const media::Background& /*background*/) {
  fail(Fault::kInput,
       "this build cannot decode BMP; save it as PNG, or configure with -DPERCEPTA_FFMPEG=ON");
}

}  // namespace percepta::io
