// BMP, for which libvips has no decoder of its own, so that FFmpeg reads it.
#pragma once

#include "base/content.h"
#include "media/image.h"

namespace percepta::io {

/// Decodes a BMP that is held in memory to 8-bit RGB, laid over `background`.
media::Image decode_bmp(const Content& content, const media::Background& background);

}  // namespace percepta::io
