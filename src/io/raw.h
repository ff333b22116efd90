// Reads cameras' raw files with LibRaw.
#pragma once

#include <optional>

#include "base/content.h"
#include "media/orientation.h"

class LibRaw;

namespace percepta::io {

/// A preview with no side this long is only a thumbnail.
inline constexpr int kLeastPreviewSide = 1024;

/// Whether the content starts as a raw file does. Some that do are ordinary TIFFs.
bool looks_raw(const Content& content);

class RawFile {
 public:
  /// Returns null for a TIFF that LibRaw does not know, and fails for any other such file.
  static std::unique_ptr<RawFile> open(const Content& content);
  explicit RawFile(Content content);
  RawFile(const RawFile&) = delete;
  RawFile& operator=(const RawFile&) = delete;
  ~RawFile();

  /// The camera's orientation, which applies to both the sensor's data and the preview.
  media::Orientation orientation() const { return orientation_; }
  /// The day on which it was taken, or empty.
  std::string date() const;
  /// The largest preview, if that is a JPEG. Its size is known only from its own header.
  const std::optional<Content>& jpeg_preview() const { return jpeg_preview_; }
  /// Whether pixels() gives an uncompressed preview, and need not develop the sensor's data.
  bool has_plain_preview() const { return plain_preview_.size().area() > 0; }
  /// The size of pixels(), and the most memory that it takes.
  Size size();
  int64_t decoding_bytes() const;
  /// The sensor's data is developed at half its size, with the camera's white balance.
  media::Image pixels();

 private:
  void read_preview();

  Content content_;
  std::unique_ptr<LibRaw> raw_;
  media::Orientation orientation_;
  std::optional<Content> jpeg_preview_;
  media::Image plain_preview_;
};

}  // namespace percepta::io
