#include "media/resize.h"

#include <algorithm>
#include <cmath>

#include "base/isa.h"
#include "base/parallel.h"
#include "media/resize_passes.h"

namespace percepta::media {

Image resize(const ResizeSource& source, Size size, Filter filter, ResizeLibrary library,
             Rect window, int threads) {
  const ImageView pixels = source.pixels;
  const Taps across({pixels.size.width, source.across, size.width}, window.origin.x,
                    window.size.width, filter, library);
  const Taps down({pixels.size.height, source.down, size.height}, window.origin.y,
                  window.size.height, filter, library);
  Image result(window.size);
  // A pass that keeps its size changes nothing, so skipping it only saves time.
  if (size.height == pixels.size.height) {
    const Rect lines{{0, window.origin.y}, {pixels.size.width, window.size.height}};
    resize_horizontally(pixels.crop(lines), across, result.at(0, 0), threads);
    return result;
  }
  ImageView lines =
      pixels.crop({{0, down.begin()}, {pixels.size.width, down.end() - down.begin()}});
  Image between;
  if (size.width == pixels.size.width) {
    lines = lines.crop({{window.origin.x, 0}, {window.size.width, lines.size.height}});
  } else {
    between = Image({window.size.width, lines.size.height});
    resize_horizontally(lines, across, between.at(0, 0), threads);
    lines = between.view();
  }
  resize_vertically(lines, down.begin(), down, 0, down.outputs(), result.at(0, 0), threads);
  return result;
}

std::vector<float> resize_unrounded(const ResizeSource& source, Size size, Filter filter,
                                    const Normalization& normalization, int threads) {
  const ImageView pixels = source.pixels;
  const auto finest_taps = [&](const Axis& axis) {
    return Taps(axis, 0, axis.outputs, filter, ResizeLibrary::kPillow);
  };
  const Taps across = finest_taps({pixels.size.width, source.across, size.width});
  const Taps down = finest_taps({pixels.size.height, source.down, size.height});
  const double scale = std::ldexp(normalization.scale, -2 * kFractionBits);
  std::vector<float> result(size.area() * kRgb);
  std::vector<std::vector<int32_t>> lines(threads,
                                          std::vector<int32_t>(int64_t{pixels.size.width} * kRgb));
  // With nothing rounded between the passes, the cheaper order gives the same result.
  parallel_for(threads, size.height, [&](int64_t y, int worker) {
    const std::span<int32_t> line = lines[worker];
    std::ranges::fill(line, 0);
    const uint8_t* in = pixels.at(0, down.begin(static_cast<int>(y)));
    vectorised([&]() PERCEPTA_INLINE {
      for (const int32_t weight : down.weights(static_cast<int>(y))) {
        for (size_t i = 0; i < line.size(); ++i) line[i] += weight * in[i];
        in += pixels.stride;
      }
    });
    float* out = &result[y * size.width * kRgb];
    for (int x = 0; x < size.width; ++x) {
      std::array<int64_t, kRgb> sums{};
      const int32_t* pixel = &line[int64_t{across.begin(x)} * kRgb];
      for (const int64_t weight : across.weights(x)) {
        for (int64_t& sum : sums) sum += weight * *pixel++;
      }
      for (int c = 0; c < kRgb; ++c) {
        *out++ =
            (static_cast<float>(static_cast<double>(sums[c]) * scale) - normalization.mean[c]) /
            normalization.deviation[c];
      }
    }
  });
  return result;
}

}  // namespace percepta::media
