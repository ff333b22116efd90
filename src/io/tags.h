// Reads the fields of a picture's file that libvips does not report.
#pragma once

#include <optional>
#include <vector>

#include "base/content.h"
#include "io/colour.h"

namespace percepta::io {

bool has_text(const Content& content, int64_t offset, std::string_view text);

enum class TiffTag : uint16_t {
  kSubfileType = 254,
  kBitsPerSample = 258,
  kCompression = 259,
  kPhotometric = 262,
  kMake = 271,
  kStripOffsets = 273,
  kOrientation = 274,
  kStripByteCounts = 279,
  kPlanarConfiguration = 284,
  kTileOffsets = 324,
  kTileByteCounts = 325,
  kSubDirectories = 330,
  kExtraSamples = 338,
  kDngVersion = 50706,
};

/// The integers of a tag, up to 65,536 of them, in a directory of the TIFF structure that begins at
/// `start`. The result is empty if there is no such tag.
std::vector<uint64_t> tiff_tag(const Content& content, TiffTag tag, int directory = 0,
                               int64_t start = 0);

/// The directories of a TIFF that are pages, and not thumbnails, a pyramid's levels or masks. The
/// result is empty for other content.
std::vector<int> tiff_pages(const Content& content);

/// A PNG's EXIF orientation, even from a chunk that follows the pixels, where ImageMagick puts it.
std::optional<int> png_orientation(const Content& content);

/// What a PNG's cICP chunk says of its colours.
std::optional<Cicp> png_coding(const Content& content);

struct BmpHeader {
  Size size;
  bool is_cut_short = false;  ///< The file ends before the last of its pixels.
};

/// Empty if the content is not a BMP.
std::optional<BmpHeader> bmp_header(const Content& content);

/// What a JPEG's start-of-frame segment says.
struct JpegFrame {
  int process;  ///< The n of the marker SOFn.
  int bits;     ///< The precision of a sample.
  int channels;
};

/// Empty if the JPEG ends, or its segments break off, before that one.
std::optional<JpegFrame> jpeg_frame(const Content& content);

/// Whether a TIFF lacks its first directory, or some of the strips or tiles that it lists.
bool is_cut_tiff(const Content& content);

/// Whether the last box of a HEIC or an AVIF reaches past the end of the file.
bool is_cut_heif(const Content& content);

/// Whether the content is an animated AVIF, which libvips does not recognise but can read.
bool is_avif_sequence(const Content& content);

}  // namespace percepta::io
