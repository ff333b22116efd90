#include "io/tags.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/numbers.h"

namespace percepta::io {
namespace {

/// Reads an unsigned integer. Bytes past the end of the content count as zeros.
uint64_t number_at(const Content& content, uint64_t offset, int bytes, bool is_big_endian) {
  std::array<uint8_t, 8> stored{};
  if (offset < static_cast<uint64_t>(content.size()))
    content.read(static_cast<int64_t>(offset), bytes, stored.data());
  uint64_t number = 0;
  for (int i = 0; i < bytes; ++i) number = number << 8U | stored[is_big_endian ? i : bytes - 1 - i];
  return number;
}

/// The offset of the data of a PNG's first chunk of that type.
std::optional<int64_t> png_chunk(const Content& content, std::string_view type) {
  // A chunk is a length, a type, its data and a checksum.
  for (int64_t chunk = 8; chunk < content.size() && !has_text(content, chunk + 4, "IEND");) {
    const int64_t data = chunk + 8;
    if (has_text(content, chunk + 4, type)) return data;
    const auto length = static_cast<int64_t>(number_at(content, chunk, 4, true));
    if (length == 0 && !has_text(content, chunk + 4, "IDAT")) break;  // Such as a tail of zeros.
    chunk = data + length + 4;
  }
  return std::nullopt;
}

/// One directory of a TIFF structure, which starts as the first.
class TiffDirectory {
 public:
  TiffDirectory(const Content& content, int64_t start)
      : content_(content),
        start_(start),
        is_big_endian_(has_text(content, start, "MM")),
        word_(number(2, 2) == kBigTiff ? 8 : 4),
        offset_(number(word_, word_)) {}

  bool is_in_a_tiff() const {
    return (is_big_endian_ || has_text(content_, start_, "II")) &&
           (word_ == 8 || number(2, 2) == kBigTiff - 1);
  }
  /// The offset is 0 past the last directory.
  uint64_t offset() const { return offset_; }
  void advance() { offset_ = number(entry(entries()), word_); }

  std::vector<uint64_t> values(TiffTag tag) const {
    constexpr uint64_t kMostValues = 1 << 16;
    // An entry is a tag, a type, a count, and the values or their offset.
    for (uint64_t index = 0, count = entries(); index < count; ++index) {
      const uint64_t at = entry(index);
      if (number(at, 2) != static_cast<uint16_t>(tag)) continue;
      const uint64_t type = number(at + 2, 2);
      // The types are SHORT, LONG, LONG8, or else BYTE.
      const int bytes = type == 3 ? 2 : type == 4 ? 4 : type == 16 ? 8 : 1;
      std::vector<uint64_t> all(std::min(number(at + 4, word_), kMostValues));
      const uint64_t field = at + 4 + word_;
      const uint64_t first = std::ssize(all) * bytes <= word_ ? field : number(field, word_);
      for (size_t i = 0; i < all.size(); ++i) all[i] = number(first + i * bytes, bytes);
      return all;
    }
    return {};
  }

  /// The entries are sorted by their tags, so only the first can be the subfile's type.
  bool is_page() const {
    constexpr uint64_t kReducedOrMask = 0b101;
    if (number(entry(0), 2) != static_cast<uint16_t>(TiffTag::kSubfileType)) return true;
    return (number(entry(0) + 4 + word_, number(entry(0) + 2, 2) == 3 ? 2 : 4) & kReducedOrMask) ==
           0;
  }

 private:
  static constexpr uint64_t kBigTiff = 43;
  static constexpr uint64_t kMostEntries = 4096;

  uint64_t number(uint64_t offset, int bytes) const {
    return number_at(content_, start_ + offset, bytes, is_big_endian_);
  }
  int count_bytes() const { return word_ == 8 ? 8 : 2; }
  uint64_t entries() const { return std::min(number(offset_, count_bytes()), kMostEntries); }
  uint64_t entry(uint64_t index) const { return offset_ + count_bytes() + index * (4 + 2 * word_); }

  const Content& content_;
  int64_t start_;
  bool is_big_endian_;
  int word_;
  uint64_t offset_;
};

}  // namespace

bool has_text(const Content& content, int64_t offset, std::string_view text) {
  std::string stored(text.size(), '\0');
  content.read(offset, std::ssize(stored), stored.data());
  return stored == text;
}

std::vector<uint64_t> tiff_tag(const Content& content, TiffTag tag, int directory, int64_t start) {
  TiffDirectory found(content, start);
  for (; directory > 0; --directory) found.advance();
  return found.values(tag);
}

std::vector<int> tiff_pages(const Content& content) {
  constexpr size_t kMostDirectories = 1 << 16;  // libtiff counts them in 16 bits.
  TiffDirectory directory(content, 0);
  if (!directory.is_in_a_tiff()) return {};
  std::vector<int> pages;
  std::unordered_set<uint64_t> seen;
  for (; directory.offset() != 0 && seen.size() < kMostDirectories &&
         seen.insert(directory.offset()).second;
       directory.advance()) {
    if (directory.is_page()) pages.push_back(static_cast<int>(seen.size()) - 1);
  }
  return pages;
}

std::optional<int> png_orientation(const Content& content) {
  const std::optional<int64_t> data = png_chunk(content, "eXIf");
  if (!data) return std::nullopt;
  const int64_t start = *data + (has_text(content, *data, "Exif") ? 6 : 0);
  const std::vector<uint64_t> values = tiff_tag(content, TiffTag::kOrientation, 0, start);
  if (values.size() != 1 || values[0] < 1 || values[0] > 8) return std::nullopt;
  return static_cast<int>(values[0]);
}

std::optional<Cicp> png_coding(const Content& content) {
  const std::optional<int64_t> data = png_chunk(content, "cICP");
  if (!data) return std::nullopt;
  return Cicp{static_cast<int>(number_at(content, *data, 1, true)),
              static_cast<int>(number_at(content, *data + 1, 1, true))};
}

std::optional<BmpHeader> bmp_header(const Content& content) {
  const auto field = [&](int offset, int bytes) {
    return static_cast<int64_t>(number_at(content, offset, bytes, false));
  };
  constexpr int kOs2Header = 12;
  constexpr std::array kHeaderSizes{kOs2Header, 40, 52, 56, 64, 108, 124};
  const int64_t header = field(14, 4);
  if (!has_text(content, 0, "BM") || std::ranges::count(kHeaderSizes, header) == 0)
    return std::nullopt;
  const bool is_os2 = header == kOs2Header;
  // The height is negative if the lines run downward.
  const Size size = is_os2 ? Size{static_cast<int>(field(18, 2)), static_cast<int>(field(20, 2))}
                           : Size{static_cast<int>(field(18, 4)),
                                  std::abs(std::max(static_cast<int>(field(22, 4)), -INT32_MAX))};
  // Compressed pixels state their length. The others have lines that are padded to four bytes.
  const int64_t compression = is_os2 ? 0 : field(30, 4);
  const int64_t available = content.size() - field(10, 4);
  if (compression != 0 && compression != 3) return BmpHeader{size, available < field(34, 4)};
  const int64_t line = ceil_div(size.width * field(is_os2 ? 24 : 28, 2), 8);
  return BmpHeader{size, available < line || (line > 0 && (available - line) / round_up(line, 4) <
                                                              size.height - 1)};
}

std::optional<JpegFrame> jpeg_frame(const Content& content) {
  const auto byte = [&](int64_t offset) {
    return static_cast<int>(number_at(content, offset, 1, true));
  };
  // A segment is 0xFF, a marker, and a length that counts itself.
  for (int64_t segment = 2; byte(segment) == 0xFF && segment + 9 < content.size();) {
    const int process = byte(segment + 1) - 0xC0;
    // The markers C4, C8 and CC are not frames.
    if (process == 0 || (process > 0 && process < 16 && process % 4 != 0))
      return JpegFrame{process, byte(segment + 4), byte(segment + 9)};
    segment += 2 + 256 * byte(segment + 2) + byte(segment + 3);
  }
  return std::nullopt;
}

bool is_cut_tiff(const Content& content) {
  using enum TiffTag;
  const bool is_tiled = !tiff_tag(content, kTileOffsets).empty();
  const std::vector<uint64_t> offsets = tiff_tag(content, is_tiled ? kTileOffsets : kStripOffsets);
  const std::vector<uint64_t> lengths =
      tiff_tag(content, is_tiled ? kTileByteCounts : kStripByteCounts);
  for (size_t i = 0; i < std::min(offsets.size(), lengths.size()); ++i) {
    if (offsets[i] + lengths[i] > static_cast<uint64_t>(content.size())) return true;
  }
  return offsets.empty();
}

bool is_cut_heif(const Content& content) {
  const auto size = static_cast<uint64_t>(content.size());
  // A box starts with its length. That is 1 if a longer field follows the type, and 0 for the rest
  // of the file.
  for (uint64_t box = 0, length = 0; box < size; box += length) {
    length = number_at(content, box, 4, true);
    if (length == 1) length = number_at(content, box + 8, 8, true);
    if (length < 8) return false;
    if (length > size - box) return true;
  }
  return false;
}

bool is_avif_sequence(const Content& content) { return has_text(content, 4, "ftypavis"); }

}  // namespace percepta::io
