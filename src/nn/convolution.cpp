#include "nn/convolution.h"

#include "nn/weights.h"

namespace percepta::nn {

Convolution Convolution::dense(const Binder& layer, int64_t channels, Size kernel, int stride,
                               Bias bias) {
  const int64_t outputs = (layer / "weight").axis(0);
  return {Linear::of_kernel(layer, outputs, channels, kernel, bias).affine, kernel, stride};
}

Convolution Convolution::depthwise(const Binder& layer, int64_t channels, Size kernel, int stride,
                                   Bias bias) {
  graph::Affine affine = Linear::of_kernel(layer, channels, 1, kernel, bias).affine;
  affine.weight = transposed(affine.weight);
  return {affine, kernel, stride, Padding::kHalfKernel, true};
}

int taps_of(const Binder& layer) {
  return static_cast<int>(std::min<int64_t>((layer / "weight").axis(-1), 255));
}

Maps Convolution::operator()(const Maps& x) const {
  if (!is_depthwise && kernel.area() == 1 && stride == 1)
    return {linear(x.values, affine), x.sizes};
  const Point half{kernel.width / 2, kernel.height / 2};
  graph::ConvWindow window{x.sizes, kernel, stride, half, half};
  if (padding == Padding::kSame) {
    const Point total{std::max(kernel.width - stride, 0), std::max(kernel.height - stride, 0)};
    window.before = {total.x / 2, total.y / 2};
    window.after = {total.x - window.before.x, total.y - window.before.y};
  } else if (padding == Padding::kCausal) {
    window.before = {std::max(kernel.width - stride, 0), std::max(kernel.height - stride, 0)};
    window.after = {};
  }
  Grids sizes;
  for (const Size map : x.sizes) sizes.push_back(window.output_of(map));
  return {(is_depthwise ? graph::convolve_depthwise : graph::convolve)(x.values, window, affine),
          sizes};
}

}  // namespace percepta::nn
