#include "media/colour_conversion.h"

#include <algorithm>
#include <vector>

#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::media {

void convert_colours(const ColourConversion& convert, Image& image, Rect area, int threads) {
  constexpr int kLinesATask = 32;
  parallel_for(threads, ceil_div(area.size.height, kLinesATask), [&](int64_t task, int /*worker*/) {
    const int64_t end = std::min<int64_t>((task + 1) * kLinesATask, area.size.height);
    for (int64_t y = task * kLinesATask; y < end; ++y) {
      uint8_t* const line = image.at(area.origin.x, area.origin.y + y);
      convert(line, line, area.size.width);
    }
  });
}

void convert_colours(const ColourConversion& convert, std::span<float> pixels,
                     const Normalization& normalization) {
  const auto& [mean, deviation, scale] = normalization;
  std::vector<uint8_t> bytes(pixels.size());
  for (size_t i = 0; i < pixels.size(); ++i) {
    const double level = (pixels[i] * deviation[i % kRgb] + mean[i % kRgb]) / scale;
    bytes[i] = static_cast<uint8_t>(std::clamp(level + 0.5, 0.0, 255.0));
  }
  convert(bytes.data(), bytes.data(), static_cast<int>(bytes.size() / kRgb));
  for (size_t i = 0; i < pixels.size(); ++i)
    pixels[i] = normalization(bytes[i], static_cast<int>(i % kRgb));
}

}  // namespace percepta::media
