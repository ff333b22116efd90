#include "media/taps.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace percepta::media {
namespace {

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

}  // namespace

Taps::Taps(const Axis& axis, int first, int count, Filter filter, ResizeLibrary library) {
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

Taps Taps::shifted(int first) const {
  Taps result = *this;
  for (int& input : result.begins_) input += first;
  return result;
}

Taps Taps::mirrored(int inputs) const {
  Taps result = *this;
  std::ranges::reverse(result.weights_);
  for (int output = 0; output < outputs(); ++output) {
    const int original = outputs() - 1 - output;
    result.begins_[output] = inputs - end(original);
    result.offsets_[output + 1] = weights_.size() - offsets_[original];
  }
  return result;
}

}  // namespace percepta::media
