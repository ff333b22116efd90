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
constexpr int kBand = 16;  // The lines that one task takes.

double support_of(Filter filter) {
  return filter == Filter::kBilinear ? 1 : filter == Filter::kBicubic ? 2 : 3;
}

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

/// The order of the operations here and in append_weights() decides the last bit of a weight.
double kernel(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (x >= support_of(filter)) return 0;
  if (filter == Filter::kBilinear) return 1 - x;
  if (filter == Filter::kLanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;
}

/// One axis of a resize: the `source` range of `inputs` pixels becomes `outputs` pixels.
struct Axis {
  int inputs;
  Extent source;
  int outputs;
};

/// Appends the weights of one output, which sum to 1, and returns the first input that they weigh.
int append_weights(const Axis& axis, int output, Filter filter, std::vector<double>& weights) {
  const double step = axis.source.length / axis.outputs;
  const double stretch = std::max(step, 1.0);
  const double reach = support_of(filter) * stretch;
  const double centre = axis.source.begin + (output + 0.5) * step;
  const int begin = std::max(static_cast<int>(centre - reach + 0.5), 0);
  const int end = std::min(static_cast<int>(centre + reach + 0.5), axis.inputs);
  const size_t earlier = weights.size();
  double total = 0;
  for (int input = begin; input < end; ++input)
    total += weights.emplace_back(kernel(filter, (input - centre + 0.5) * (1.0 / stretch)));
  for (double& weight : std::span(weights).subspan(earlier)) weight /= total;
  return begin;
}

/// The most fractional bits with which `largest`, rounded, still fits in an int16.
int fraction_bits_in_int16(double largest) {
  int bits = kFractionBits;
  while (std::ldexp(largest, bits) + 0.5 >= 1 << 15) --bits;
  return bits;
}

/// The filter taps of `count` outputs along one axis, from output `first` on: the run of inputs
/// that makes each output, and their weights with kFractionBits fractional bits.
class Taps {
 public:
  Taps(const Axis& axis, int first, int count, Filter filter, ResizeLibrary library) {
    // torchvision takes its precision from the largest weight of the whole axis, so the outputs
    // outside the window count too.
    const bool is_torchvision = library == ResizeLibrary::kTorchvision;
    const int end = is_torchvision ? axis.outputs : first + count;
    std::vector<double> exact;
    double largest = 0;
    for (int output = is_torchvision ? 0 : first; output < end; ++output) {
      const int begin = append_weights(axis, output, filter, exact);
      for (const double weight : std::span(exact).subspan(offsets_.back()))
        largest = std::max(largest, weight);
      if (output >= first && output < first + count) {
        begins_.push_back(begin);
        offsets_.push_back(exact.size());
      }
      exact.resize(offsets_.back());
    }
    // Coarser weights are scaled up to kFractionBits, which changes no result, so that both
    // libraries share the passes below.
    const int bits = is_torchvision ? fraction_bits_in_int16(largest) : kFractionBits;
    weights_.reserve(exact.size());
    for (const double weight : exact) {
      const double scaled = weight * (1 << bits);
      weights_.push_back(static_cast<int32_t>(scaled + std::copysign(0.5, scaled)) *
                         (1 << (kFractionBits - bits)));
    }
  }

  int outputs() const { return static_cast<int>(begins_.size()); }
  int begin(int output = 0) const { return begins_[output]; }
  int end() const { return begins_.back() + static_cast<int>(weights(outputs() - 1).size()); }
  std::span<const int32_t> weights(int output) const {
    return {weights_.data() + offsets_[output], weights_.data() + offsets_[output + 1]};
  }

 private:
  std::vector<int> begins_;
  std::vector<size_t> offsets_{0};
  std::vector<int32_t> weights_;
};

/// Writes the weighted sum of runs of `Width` bytes that lie `stride` apart. Both passes use it.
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

/// Interleaves the bytes of the upper and the lower half of a block of 16 x 16. The inner loop
/// stays a loop, since the compiler then turns it into two vector instructions.
inline PERCEPTA_INLINE void shuffle(const uint8_t* __restrict in, int64_t stride,
                                    uint8_t* __restrict out) {
#pragma GCC unroll 8
  for (int64_t y = 0; y < kBand / 2; ++y) {
#pragma GCC unroll 1
    for (int64_t x = 0; x < kBand; ++x) {
      out[2 * (y * kBand + x)] = in[y * stride + x];
      out[2 * (y * kBand + x) + 1] = in[(y + kBand / 2) * stride + x];
    }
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
  // A perfect shuffle rotates a byte's 8-bit address by one, so four swap line and column.
  std::array<uint8_t, size_t{kBand} * kBand> odd;
  std::array<uint8_t, size_t{kBand} * kBand> even;
  shuffle(in, in_stride, odd.data());
  shuffle(odd.data(), kBand, even.data());
  shuffle(even.data(), kBand, odd.data());
  shuffle(odd.data(), kBand, even.data());
  for (int64_t x = 0; x < kBand; ++x) std::memcpy(out + x * out_stride, &even[x * kBand], kBand);
}

/// Transposes each band of lines first, so that a vector holds one column of 16 lines.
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

Image resize(const ResizeSource& source, Size size, Filter filter, ResizeLibrary library,
             Rect window, int threads) {
  const ImageView pixels = source.pixels;
  const Taps across({pixels.size.width, source.across, size.width}, window.origin.x,
                    window.size.width, filter, library);
  const Taps down({pixels.size.height, source.down, size.height}, window.origin.y,
                  window.size.height, filter, library);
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
