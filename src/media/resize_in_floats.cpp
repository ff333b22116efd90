// Many results lie exactly between two levels, so each operation here has the type, the order and
// the fusion that it has in PyTorch with AVX2.
#include "media/resize_in_floats.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/isa.h"
#include "base/parallel.h"

namespace percepta::media {
namespace {

float cubic(float x) {
  if (x < 1) return std::fma(std::fma(1.5F, x, -2.5F) * x, x, 1.0F);
  return x < 2 ? std::fma(std::fma(std::fma(-0.5F, x, 2.5F), x, -4.0F), x, 2.0F) : 0;
}

/// The inputs that make one output.
struct FloatTaps {
  int64_t first;
  std::vector<float> weights;

  FloatTaps(int output, int inputs, int outputs) {
    const float step = static_cast<float>(inputs) / static_cast<float>(outputs);
    const float reach = 2 * std::max(step, 1.0F);
    const auto narrowing = static_cast<float>(1.0 / std::max(step, 1.0F));
    const auto centre = static_cast<float>(step * (output + 0.5));
    const auto nearest = [](float place) { return static_cast<int64_t>(std::floor(place + 0.5)); };
    first = std::max<int64_t>(nearest(centre - reach), 0);
    float total = 0;
    for (int64_t input = first; input < std::min<int64_t>(nearest(centre + reach), inputs);
         ++input) {
      const double distance = (static_cast<float>(input) - centre + 0.5) * narrowing;
      total += weights.emplace_back(cubic(std::abs(static_cast<float>(distance))));
    }
    for (float& weight : weights) weight /= total;
  }
};

}  // namespace

Image resize_in_floats(ImageView source, Size size, Rect window, int threads) {
  const int64_t line = int64_t{window.size.width} * kRgb;
  std::vector<FloatTaps> across;
  across.reserve(window.size.width);
  for (int x = 0; x < window.size.width; ++x)
    across.emplace_back(window.origin.x + x, source.size.width, size.width);
  std::vector<float> narrowed(line * source.size.height);
  parallel_for(threads, source.size.height, [&](int64_t y, int /*worker*/) {
    vectorised([&]() PERCEPTA_INLINE {
      float* out = &narrowed[y * line];
      for (const auto& [first, weights] : across) {
        std::array<float, kRgb> sums{};
        const uint8_t* in = source.at(first, y);
        for (const float weight : weights) {
          for (float& sum : sums) sum = std::fma(static_cast<float>(*in++), weight, sum);
        }
        for (const float sum : sums) *out++ = sum;
      }
    });
  });

  Image result(window.size);
  parallel_for(threads, window.size.height, [&](int64_t y, int /*worker*/) {
    const FloatTaps down(window.origin.y + static_cast<int>(y), source.size.height, size.height);
    std::vector<float> sums(line);
    vectorised([&]() PERCEPTA_INLINE {
      const float* in = &narrowed[down.first * line];
      for (const float weight : down.weights) {
        for (float& sum : sums) sum = std::fma(*in++, weight, sum);
      }
      uint8_t* out = result.at(0, y);
      for (const float sum : sums)
        *out++ = static_cast<uint8_t>(std::nearbyint(std::clamp(sum, 0.0F, 255.0F)));
    });
  });
  return result;
}

}  // namespace percepta::media
