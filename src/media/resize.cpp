#include "media/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <span>
#include <vector>

#include "base/isa.h"
#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::media {
namespace {

constexpr int kFractionBits = 22;
constexpr int kBand = 16;  // Lines that one task takes.

double support_of(Filter filter) {
  return filter == Filter::kBilinear ? 1 : filter == Filter::kBicubic ? 2 : 3;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

/// The order of the operations matters here and in Taps: it decides the last bit of a weight.
double kernel(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= support_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

/// For `count` outputs along one axis, from output `first` on: which inputs make each, and how.
class Taps {
 public:
  Taps(int inputs, Extent extent, int outputs, int first, int count, Filter filter) {
    const double step = extent.length / outputs;
    const double stretch = std::max(step, 1.0);
    const double reach = support_of(filter) * stretch;
    std::vector<double> exact;
    for (int output = first; output < first + count; ++output) {
      const double centre = extent.begin + (output + 0.5) * step;
      const int begin = std::max(static_cast<int>(centre - reach + 0.5), 0);
      const int end = std::min(static_cast<int>(centre + reach + 0.5), inputs);
      double total = 0;
      exact.clear();
      for (int input = begin; input < end; ++input) {
        total += exact.emplace_back(kernel(filter, (input - centre + 0.5) * (1.0 / stretch)));
      }
      for (const double weight : exact) {
        const double scaled = weight / total * (1 << kFractionBits);
        weights_.push_back(static_cast<int32_t>(scaled + std::copysign(0.5, scaled)));
      }
      begins_.push_back(begin);
      offsets_.push_back(weights_.size());
      end_ = end;
    }
  }

  int outputs() const { return static_cast<int>(begins_.size()); }
  int begin(int output = 0) const { return begins_[output]; }
  int end() const { return end_; }
  std::span<const int32_t> weights(int output) const {
    return {weights_.data() + offsets_[output], weights_.data() + offsets_[output + 1]};
  }

 private:
  std::vector<int> begins_;
  std::vector<size_t> offsets_{0};
  std::vector<int32_t> weights_;
  int end_ = 0;
};

/// The weighted sum of runs of `Width` bytes that lie `stride` apart. Both passes come to this.
template <int Width>
inline PERCEPTA_INLINE void blend(const uint8_t* runs, int64_t stride,
                                  std::span<const int32_t> weights, uint8_t* out) {
  std::array<int32_t, Width> sums;
  sums.fill(1 << (kFractionBits - 1));
  for (const int32_t weight : weights) {
    for (int i = 0; i < Width; ++i) sums[i] += weight * runs[i];
    runs += stride;
  }
  for (int i = 0; i < Width; ++i) {
    out[i] = static_cast<uint8_t>(std::min(std::max(sums[i] >> kFractionBits, 0), 255));
  }
}

/// Transposes a block of at most 16 x 16 bytes.
inline PERCEPTA_INLINE void transpose(const uint8_t* in, int64_t in_stride, int lines, int columns,
                                      uint8_t* out, int64_t out_stride) {
  if (lines < kBand || columns < kBand) {
    for (int y = 0; y < lines; ++y) {
      for (int x = 0; x < columns; ++x) out[x * out_stride + y] = in[y * in_stride + x];
    }
    return;
  }
  using Bytes = uint8_t __attribute__((vector_size(kBand)));
  std::array<Bytes, kBand> block;
  for (int y = 0; y < kBand; ++y) std::memcpy(&block[y], in + y * in_stride, kBand);
  // Each perfect shuffle rotates a byte's 8-bit address by one, so four swap line and column.
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    const std::array<Bytes, kBand> from = block;
#pragma GCC unroll 8
    for (size_t y = 0; y < kBand / 2; ++y) {
      block[2 * y] = __builtin_shufflevector(from[y], from[y + 8], 0, 16, 1, 17, 2, 18, 3, 19, 4,
                                             20, 5, 21, 6, 22, 7, 23);
      block[2 * y + 1] = __builtin_shufflevector(from[y], from[y + 8], 8, 24, 9, 25, 10, 26, 11, 27,
                                                 12, 28, 13, 29, 14, 30, 15, 31);
    }
  }
  for (int x = 0; x < kBand; ++x) std::memcpy(out + x * out_stride, &block[x], kBand);
}

/// Turns each band of lines on its side, so that a vector holds one column of 16 lines.
Image resize_horizontally(ImageView source, const Taps& taps, int threads) {
  constexpr int64_t kColumn = int64_t{kRgb} * kBand;
  Image result({taps.outputs(), source.size.height});
  const int in_bytes = (taps.end() - taps.begin()) * kRgb;
  const int out_bytes = taps.outputs() * kRgb;
  std::vector<std::vector<uint8_t>> scratch(threads);
  parallel_for(threads, ceil_div(source.size.height, kBand), [&](int64_t band, int worker) {
    scratch[worker].resize((int64_t{in_bytes} + out_bytes) * kBand);
    uint8_t* in = scratch[worker].data();
    uint8_t* out = in + int64_t{in_bytes} * kBand;
    const int64_t y = band * kBand;
    const int lines = std::min<int>(kBand, source.size.height - static_cast<int>(y));
    vectorised([&]() PERCEPTA_INLINE {
      for (int i = 0; i < in_bytes; i += kBand) {
        transpose(source.at(taps.begin(), y) + i, source.stride, lines,
                  std::min(kBand, in_bytes - i), in + int64_t{i} * kBand, kBand);
      }
      for (int x = 0; x < taps.outputs(); ++x) {
        blend<kColumn>(in + (taps.begin(x) - taps.begin()) * kColumn, kColumn, taps.weights(x),
                       out + x * kColumn);
      }
      for (int i = 0; i < out_bytes; i += kBand) {
        transpose(out + int64_t{i} * kBand, kBand, std::min(kBand, out_bytes - i), lines,
                  result.at(0, y) + i, out_bytes);
      }
    });
  });
  return result;
}

/// `source` starts at the first line that `taps` needs.
Image resize_vertically(ImageView source, const Taps& taps, int threads) {
  constexpr int kRun = 64;
  Image result({source.size.width, taps.outputs()});
  const int bytes = source.size.width * kRgb;
  parallel_for(threads, ceil_div(taps.outputs(), kBand), [&](int64_t band, int /*worker*/) {
    const int first = static_cast<int>(band) * kBand;
    vectorised([&]() PERCEPTA_INLINE {
      for (int y = first; y < std::min(first + kBand, taps.outputs()); ++y) {
        const uint8_t* in = source.at(0, taps.begin(y) - taps.begin());
        uint8_t* out = result.at(0, y);
        int i = 0;
        for (; i + kRun <= bytes; i += kRun) {
          blend<kRun>(in + i, source.stride, taps.weights(y), out + i);
        }
        for (; i < bytes; ++i) blend<1>(in + i, source.stride, taps.weights(y), out + i);
      }
    });
  });
  return result;
}

}  // namespace

Image resize(const ResizeSource& source, Size size, Filter filter, Rect window, int threads) {
  const ImageView pixels = source.pixels;
  const Taps across(pixels.size.width, source.across, size.width, window.origin.x,
                    window.size.width, filter);
  const Taps down(pixels.size.height, source.down, size.height, window.origin.y, window.size.height,
                  filter);
  // A pass that keeps its size changes nothing, so skipping it only saves time.
  if (size.height == pixels.size.height) {
    const Rect lines{{0, window.origin.y}, {pixels.size.width, window.size.height}};
    return resize_horizontally(pixels.crop(lines), across, threads);
  }
  const ImageView lines =
      pixels.crop({{0, down.begin()}, {pixels.size.width, down.end() - down.begin()}});
  if (size.width == pixels.size.width) {
    const Rect columns{{window.origin.x, 0}, {window.size.width, lines.size.height}};
    return resize_vertically(lines.crop(columns), down, threads);
  }
  return resize_vertically(resize_horizontally(lines, across, threads).view(), down, threads);
}

std::vector<float> resize_unrounded(const ResizeSource& source, Size size, Filter filter,
                                    const Normalization& normalization, int threads) {
  const ImageView pixels = source.pixels;
  const Taps across(pixels.size.width, source.across, size.width, 0, size.width, filter);
  const Taps down(pixels.size.height, source.down, size.height, 0, size.height, filter);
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
