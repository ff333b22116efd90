#include "media/resize_passes.h"

#include <algorithm>
#include <cstring>

#include "base/isa.h"
#include "base/numbers.h"
#include "base/parallel.h"

namespace percepta::media {
namespace {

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

}  // namespace

/// Transposes each band of lines first, so that a vector holds one column of 16 lines.
void resize_horizontally(ImageView source, const Taps& taps, uint8_t* result, int threads) {
  constexpr int64_t kColumn = int64_t{kRgb} * kBand;
  const int in_bytes = (taps.end() - taps.begin()) * kRgb;
  const int out_bytes = taps.outputs() * kRgb;
  std::vector<std::unique_ptr<uint8_t[]>> scratch(threads);
  parallel_for(threads, ceil_div(source.size.height, kBand), [&](int64_t band, int worker) {
    if (!scratch[worker])
      scratch[worker] =
          std::make_unique_for_overwrite<uint8_t[]>((int64_t{in_bytes} + out_bytes) * kBand);
    uint8_t* in = scratch[worker].get();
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
                  result + y * out_bytes + i, out_bytes);
      }
    });
  });
}

void resize_vertically(ImageView source, int first_line, const Taps& taps, int first, int count,
                       uint8_t* result, int threads) {
  constexpr int kRun = 64;
  const int bytes = source.size.width * kRgb;
  const int lines_a_task = std::clamp(count / threads, 1, kBand);
  parallel_for(threads, ceil_div(count, lines_a_task), [&](int64_t task, int /*worker*/) {
    const int top = static_cast<int>(task) * lines_a_task;
    vectorised([&]() PERCEPTA_INLINE {
      for (int y = top; y < std::min(top + lines_a_task, count); ++y) {
        const uint8_t* in = source.at(0, taps.begin(first + y) - first_line);
        const std::span weights = taps.weights(first + y);
        uint8_t* out = result + int64_t{y} * bytes;
        int i = 0;
        for (; i + kRun <= bytes; i += kRun) blend<kRun>(in + i, source.stride, weights, out + i);
        for (; i < bytes; ++i) blend<1>(in + i, source.stride, weights, out + i);
      }
    });
  });
}

}  // namespace percepta::media
