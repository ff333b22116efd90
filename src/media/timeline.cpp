#include "media/timeline.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace percepta::media {
namespace {

/// Containers round times to the millisecond.
constexpr double kResolution = 1e-3;

double usual_step(std::span<const double> times, double stated_rate) {
  std::vector<double> steps;
  for (size_t i = 1; i < times.size(); ++i) {
    if (times[i] > times[i - 1]) steps.push_back(times[i] - times[i - 1]);
  }
  if (steps.empty()) return stated_rate > 0 ? 1 / stated_rate : 1;
  const auto middle = steps.begin() + (std::ssize(steps) - 1) / 2;
  std::ranges::nth_element(steps, middle);
  return *middle;
}

/// A camera's clock jitters, which must not make its frames differ from the reference's.
bool keeps_to(double rate, std::span<const double> times, double seconds) {
  if (!(rate > 0 && std::isfinite(rate))) return false;
  const double slack = std::min(1 / rate, 0.1);
  for (size_t i = 0; i <= times.size(); ++i) {
    const double time = i < times.size() ? times[i] - times.front() : seconds;
    if (std::abs(time - static_cast<double>(i) / rate) >= slack) return false;
  }
  return true;
}

/// The usual rate that it stands for, if any. Else rounding would put frame 25 of 25 a second
/// just before the first second.
double rate_of(double frames, double seconds) {
  const double rate = frames / seconds;
  for (const double usual :
       {std::round(rate), std::round(rate * 1.001) * 1000 / 1001, std::round(100 * rate) / 100}) {
    if (std::abs(frames / usual - seconds) < kResolution) return usual;
  }
  return rate;
}

}  // namespace

double end_of(std::span<const double> times, double end, double stated_rate) {
  if (end > times.back()) return end;
  // To the microsecond, so that a whole second is not truncated to the one before.
  return std::round(1e6 * (times.back() + usual_step(times, stated_rate))) / 1e6;
}

Timeline Timeline::of(std::span<const double> times, double end, double stated_rate) {
  const double seconds = end_of(times, end, stated_rate) - times.front();
  const auto frames = static_cast<double>(times.size());
  for (const double rate :
       {stated_rate, rate_of(frames - 1, times.back() - times.front()), rate_of(frames, seconds)}) {
    if (keeps_to(rate, times, seconds)) return {std::ssize(times), rate};
  }
  // A screen recording may have few frames, each of which is shown for long.
  constexpr double kLeastRate = 10;
  const double rate =
      std::clamp(std::round(1 / usual_step(times, stated_rate)), kLeastRate, 1 / kResolution);
  return {std::max<int64_t>(std::llround(seconds * rate), 1), rate, false};
}

int64_t Timeline::frame_at(int64_t tick, std::span<const double> times) const {
  if (is_frame_by_frame) return tick;
  const double instant = times.front() + time_of(tick) + kResolution;
  return std::max<int64_t>(std::ranges::upper_bound(times, instant) - times.begin() - 1, 0);
}

}  // namespace percepta::media
