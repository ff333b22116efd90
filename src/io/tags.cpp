#include "io/tags.h"

#include <algorithm>
#include <array>

namespace percepta::io {
namespace {

/// Past the end there are zeros.
uint64_t number_at(const Content& content, uint64_t offset, int bytes, bool is_big_endian) {
  std::array<uint8_t, 8> stored{};
  if (offset < static_cast<uint64_t>(content.size()))
    content.read(static_cast<int64_t>(offset), bytes, stored.data());
  uint64_t number = 0;
  for (int i = 0; i < bytes; ++i) number = number << 8U | stored[is_big_endian ? i : bytes - 1 - i];
  return number;
}

bool has_text(const Content& content, int64_t offset, std::string_view text) {
  std::string stored(text.size(), '\0');
  content.read(offset, std::ssize(stored), stored.data());
  return stored == text;
}

}  // namespace

std::vector<uint64_t> tiff_tag(const Content& content, TiffTag tag, int64_t start) {
  constexpr uint64_t kMostEntries = 4096;
  constexpr uint64_t kMostValues = 16;
  const bool is_big_endian = has_text(content, start, "MM");
  const auto number = [&](uint64_t offset, int bytes) {
    return number_at(content, start + offset, bytes, is_big_endian);
  };
  const bool is_big_tiff = number(2, 2) == 43;
  const int word = is_big_tiff ? 8 : 4;
  const int count_bytes = is_big_tiff ? 8 : 2;
  const uint64_t directory = number(word, word);
  const uint64_t entries = std::min(number(directory, count_bytes), kMostEntries);
  // An entry is a tag, a type, a count, and the values or their offset.
  for (uint64_t index = 0; index < entries; ++index) {
    const uint64_t entry = directory + count_bytes + index * (4 + 2 * word);
    if (number(entry, 2) != static_cast<uint16_t>(tag)) continue;
    const uint64_t type = number(entry + 2, 2);
    const int bytes = type == 3 ? 2 : type == 4 ? 4 : 1;  // SHORT, LONG, or else BYTE.
    std::vector<uint64_t> values(std::min(number(entry + 4, word), kMostValues));
    const uint64_t field = entry + 4 + word;
    const uint64_t first = std::ssize(values) * bytes <= word ? field : number(field, word);
    for (size_t i = 0; i < values.size(); ++i) values[i] = number(first + i * bytes, bytes);
    return values;
  }
  return {};
}

std::optional<int> png_orientation(const Content& content) {
  // A chunk is a length, a type, its data and a checksum.
  for (int64_t chunk = 8; chunk < content.size() && !has_text(content, chunk + 4, "IEND");) {
    const int64_t data = chunk + 8;
    if (has_text(content, chunk + 4, "eXIf")) {
      const int64_t start = data + (has_text(content, data, "Exif") ? 6 : 0);
      const std::vector<uint64_t> values = tiff_tag(content, TiffTag::kOrientation, start);
      if (values.size() != 1 || values[0] < 1 || values[0] > 8) return std::nullopt;
      return static_cast<int>(values[0]);
    }
    const auto length = static_cast<int64_t>(number_at(content, chunk, 4, true));
    if (length == 0 && !has_text(content, chunk + 4, "IDAT")) break;  // Such as a tail of zeros.
    chunk = data + length + 4;
  }
  return std::nullopt;
}

std::optional<Size> bmp_size(const Content& content) {
  const auto field = [&]<class T>(int64_t offset, T value) {
    content.read(offset, sizeof value, &value);
    return value;
  };
  constexpr std::array kHeaderSizes{12, 40, 52, 56, 64, 108, 124};
  const int header = field(14, 0);
  if (field(0, std::array<char, 2>{}) != std::array{'B', 'M'} ||
      std::ranges::count(kHeaderSizes, header) == 0) {
    return std::nullopt;
  }
  if (header == 12) return Size{field(18, uint16_t{}), field(20, uint16_t{})};
  // The height is negative if the lines run downward.
  return Size{field(18, 0), std::abs(std::max(field(22, 0), -INT32_MAX))};
}

bool is_avif_sequence(const Content& content) { return has_text(content, 4, "ftypavis"); }

}  // namespace percepta::io
