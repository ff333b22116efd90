#include "store/likeness.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "media/resize.h"
#include "media/sizing.h"
#include "store/viewer.h"

namespace percepta::store {
namespace {

/// Files are decoded at this side and compared at half of it. One changed digit on a page still
/// shows then, and most of a compression's noise does not.
constexpr int kDecodedSide = 1024;
/// This is in levels of 255.
constexpr double kMostMeanDifference = 4;

media::Image stretched(const media::Image& image, Size size) {
  return media::resize(image.view(), size, media::Filter::kBilinear, 1);
}

bool have_same_shape(Size a, Size b) {
  const Size scaled = media::with_long_side(a, std::max(b.width, b.height));
  return std::abs(scaled.width - b.width) <= 2 && std::abs(scaled.height - b.height) <= 2;
}

bool are_near(std::span<const uint8_t> a, std::span<const uint8_t> b) {
  int64_t total = 0;
  for (size_t i = 0; i < a.size(); ++i) total += std::abs(a[i] - b[i]);
  return static_cast<double>(total) <= kMostMeanDifference * static_cast<double>(a.size());
}

std::vector<float> brightness_of(const media::Image& image) {
  std::vector<float> levels(image.size().area());
  for (size_t i = 0; i < levels.size(); ++i) {
    const uint8_t* const pixel = image.view().data + i * kRgb;
    levels[i] = static_cast<float>(3 * pixel[0] + 6 * pixel[1] + pixel[2]) / 10;
  }
  return levels;
}

/// The limits shrink with the contrast, since all dark or plain pictures differ only a little.
bool have_same_brightness(std::span<const float> a, std::span<const float> b) {
  const auto count = static_cast<double>(a.size());
  const double mean = std::accumulate(a.begin(), a.end(), 0.0) / count;
  const auto [darkest, brightest] = std::ranges::minmax(a);
  double deviation = 0;
  double difference = 0;
  double largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    deviation += std::abs(a[i] - mean) / count;
    difference += std::abs(a[i] - b[i]) / count;
    largest = std::max<double>(largest, std::abs(a[i] - b[i]));
  }
  return difference <= 0.5 + 0.15 * deviation && largest <= 4 + 0.18 * (brightest - darkest);
}

bool have_same_pixels(const media::Image& a, const media::Image& b) {
  const auto [smaller, larger] =
      std::minmax({a.size(), b.size()}, [](Size x, Size y) { return x.area() < y.area(); });
  if (!have_same_shape(larger, smaller)) return false;
  const Size size{std::max(smaller.width / 2, 1), std::max(smaller.height / 2, 1)};
  const media::Image first = stretched(a, size);
  const media::Image second = stretched(b, size);
  // Compression blurs colours, so they count only on average.
  const auto count = static_cast<size_t>(size.area() * kRgb);
  return are_near({first.view().data, count}, {second.view().data, count}) &&
         have_same_brightness(brightness_of(first), brightness_of(second));
}

}  // namespace

std::optional<Miniature> Miniature::of(const Source& file) try {
  // A clip often starts in black, so its middle stands for it.
  const media::Image image = stretched(
      Viewer(file).at(file.page, std::floor(file.seconds / 2), 8 * kSide), Size::square(kSide));
  Miniature miniature{};
  std::copy_n(image.view().data, miniature.pixels.size(), miniature.pixels.begin());
  return miniature;
} catch (const Failure&) {
  return std::nullopt;
}

bool Miniature::resembles(const Miniature& other) const { return are_near(pixels, other.pixels); }

bool show_the_same(const Source& a, const Source& b) try {
  constexpr int kFramesCompared = 9;
  constexpr double kSlackSeconds = 0.25;
  const Viewer first(a);
  const Viewer second(b);
  if (first.page_count() != second.page_count() ||
      std::abs(first.seconds() - second.seconds()) > kSlackSeconds)
    return false;
  const int count = a.kind == Kind::kVideo ? kFramesCompared : first.page_count();
  for (int i = 0; i < count; ++i) {
    // The first and the last frames are among those that are compared.
    const double share = i / (kFramesCompared - 1.0);
    const double time = std::lerp(0.0, std::max(first.seconds(), second.seconds()), share);
    if (!have_same_pixels(first.at(i + 1, time, kDecodedSide),
                          second.at(i + 1, time, kDecodedSide)))
      return false;
  }
  return true;
} catch (const Failure&) {
  return false;
}

}  // namespace percepta::store
