#pragma once

#include "io/document.h"
#include "media/clip.h"
#include "store/source.h"

namespace percepta::store {

/// Shows an indexed file as a viewer would, at any of its moments. Failures do not name the file.
class Viewer {
 public:
  /// Fails for a recording, and for a file that no longer has the size that was stored.
  /// The flag, which must outlive the viewer, cancels this call and all later ones.
  explicit Viewer(const Source& file, const CancelFlag& is_cancelled = kNeverCancelled);

  int page_count() const { return document_ ? document_->page_count() : 1; }
  /// When a clip's last frame begins. It is 0 for any other file.
  double seconds() const { return clip_ ? clip_->header().times.back() : 0; }
  /// A document's `page` or a clip's frame at `time`, with no side longer than `side`.
  media::Image at(int page, double time, int side) const;

 private:
  const CancelFlag& is_cancelled_;
  Content content_;
  std::unique_ptr<const io::Document> document_;
  std::unique_ptr<const media::Clip> clip_;
};

}  // namespace percepta::store
