#include "media/row_colours.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "base/numbers.h"

namespace percepta::media {
namespace {

using Vector = std::vector<float>;

float dot(const Vector& a, const Vector& b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

void add_scaled(Vector& sum, float scale, const Vector& term) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += scale * term[i];
}

Vector unit(Vector vector) {
  const float length = std::sqrt(dot(vector, vector));
  for (float& value : vector) value = length > 0 ? value / length : 0;
  return vector;
}

/// By power iteration. `samples` are centred, and lose their part along the result.
Vector remove_principal_axis(std::vector<Vector>& samples) {
  constexpr int kIterations = 30;
  std::minstd_rand random;
  Vector axis(samples.front().size());
  std::ranges::generate(axis, [&] { return static_cast<float>(random() % 2001) - 1000; });
  for (int i = 0; i < kIterations; ++i) {
    Vector next(axis.size());
    for (const Vector& sample : samples) add_scaled(next, dot(sample, axis), sample);
    axis = unit(std::move(next));
  }
  for (Vector& sample : samples) add_scaled(sample, -dot(sample, axis), axis);
  return axis;
}

}  // namespace

std::vector<Colour> colours_of_rows(std::span<const float* const> rows, int64_t width) {
  constexpr size_t kMostSamples = 1200;
  if (rows.empty()) return {};
  // Trained towers give a few rows a huge length, which would claim a component to themselves.
  const auto direction = [&](const float* row) { return unit(Vector(row, row + width)); };

  std::vector<Vector> samples;
  for (size_t i = 0; i < rows.size(); i += ceil_div(rows.size(), kMostSamples)) {
    samples.push_back(direction(rows[i]));
  }
  Vector mean(width);
  for (const Vector& sample : samples) {
    add_scaled(mean, 1.0F / static_cast<float>(samples.size()), sample);
  }
  for (Vector& sample : samples) add_scaled(sample, -1, mean);

  std::vector<Colour> colours(rows.size());
  for (int channel = 0; channel < kRgb; ++channel) {
    const Vector axis = remove_principal_axis(samples);
    Vector scores;
    for (const float* row : rows) scores.push_back(dot(direction(row), axis));
    Vector sorted = scores;
    std::ranges::sort(sorted);
    const size_t outliers = sorted.size() / 50;
    const float low = sorted[outliers];
    const float range = sorted[sorted.size() - 1 - outliers] - low;
    for (size_t i = 0; i < rows.size(); ++i) {
      const float level = range > 0 ? std::clamp((scores[i] - low) / range, 0.0F, 1.0F) : 0.5F;
      colours[i][channel] = static_cast<uint8_t>(std::lround(255 * level));
    }
  }
  return colours;
}

}  // namespace percepta::media
