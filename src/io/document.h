// Files that have pages, each of which is read as a picture.
#pragma once

#include <span>

#include "io/picture.h"

namespace percepta::io {

inline constexpr std::string_view kDocumentFormats = "PDF, or TIFF of several pages";

/// Whether the content is in one of kDocumentFormats.
bool is_document(const Content& content);

/// Pages count from 0. Safe from several threads.
class Document {
 public:
  /// Returns null unless the content is in one of kDocumentFormats.
  static std::unique_ptr<Document> open(const Content& content, const CancelFlag& is_cancelled);
  virtual ~Document() = default;

  virtual int page_count() const = 0;
  virtual std::vector<PictureHeader> headers(std::span<const int> pages,
                                             const CancelFlag& is_cancelled) const = 0;
  /// Does for one page what read_picture() does.
  virtual void read(int page, const media::Rendering& rendering, int reduction,
                    const CancelFlag& is_cancelled, const UsePicture& use) const = 0;
};

}  // namespace percepta::io
