// Draws a PDF's pages, which count from 0. A build has one of two renderers: libvips's, or PDFium.
// Neither runs a script or follows a link. Each call opens the file anew, so that a renderer's
// caches do not grow with the pages.
#pragma once

#include <span>
#include <vector>

#include "base/content.h"
#include "base/error.h"
#include "media/image.h"

namespace percepta::io::pdf {

int page_count(const Content& content);
/// The sizes as a viewer shows them, cropped and turned, in whole points.
std::vector<Size> page_sizes(const Content& content, std::span<const int> pages);
/// Draws a page with `scale` pixels to a point, from the corner of white paper of that `size`.
media::Image draw(const Content& content, int page, double scale, Size size);

[[noreturn]] inline void fail_as_unreadable() {
  fail(Fault::kInput,
       "the PDF is damaged or truncated, or needs a password; get a complete copy, or save one "
       "without the password");
}

}  // namespace percepta::io::pdf
