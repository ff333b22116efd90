// The calls that are made in a child process once isolate() has asked for that.
#pragma once

#include "io/children.h"
#include "media/image.h"

namespace percepta::io {

/// Has the functions of io/pdf.h. Without children, a page that is being drawn is finished even if
/// the work is cancelled.
class PdfRenderer {
 public:
  PdfRenderer(Content content, const CancelFlag& is_cancelled)
      : content_(std::move(content)), is_cancelled_(is_cancelled) {}

  int page_count() const;
  std::vector<Size> page_sizes(std::span<const int> pages) const;
  media::Image draw(int page, double scale, Size size) const;

 private:
  Content content_;
  const CancelFlag& is_cancelled_;
};

/// Fails if a child cannot open an MP4 within a little memory, and does nothing for other content.
/// A few bytes of an MP4 can list millions of packets, and FFmpeg indexes them all in one call.
void try_container_in_child(const Content& content, const CancelFlag& is_cancelled);

/// Does a child's side of those calls. The process must then end.
void answer_parent();

}  // namespace percepta::io
